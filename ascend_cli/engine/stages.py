"""How far a start has come, read from the engine's log."""

import re
from dataclasses import dataclass

# In the order in which they happen. A line of an earlier stage, from a slower rank, changes nothing.
_STAGES = {
    "importing the engine": None,
    "reading the model's config": r"non-default args|Resolved architecture",
    "starting the workers": r"Initializing a V1 LLM engine",
    "loading weights": r"Starting to load model|Loading (?:model from|\w+ checkpoint shards|weights took)",
    "compiling and measuring memory": r"Loading model weights took|Model loading took|Dynamo bytecode",
    "allocating the KV cache": r"Available KV cache memory|KV cache size",
    "capturing graphs": r"Capturing (?:CUDA|ACL) graphs",
    "starting the server": r"init engine \(profile|Starting vLLM (?:API )?server|Supported tasks",
}
_NAMES = list(_STAGES)
_SIGNS = [(index, re.compile(sign)) for index, sign in enumerate(_STAGES.values()) if sign]
_BAR = re.compile(r"(?:Completed \||\|) ([0-9]{1,9})/([0-9]{1,9}) \[")


@dataclass(frozen=True)
class Stage:
    name: str = _NAMES[0]
    done: int | None = None
    total: int | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.done}/{self.total}" if self.total else self.name

    def after(self, line: str) -> "Stage":
        for index, sign in _SIGNS:
            if index >= _NAMES.index(self.name) and sign.search(line):
                bar = _BAR.search(line)
                return Stage(_NAMES[index], *(map(int, bar.groups()) if bar else ()))
        return self
