"""One step checks one tier of one operator. The child prints a line as each begins and as it ends."""

import json
from dataclasses import asdict, dataclass
from enum import Enum

from ascend_runtime.plan import Tier

_MARK = "ASCEND_CLI_CHECK "


class Result(str, Enum):
    """The result of one step. The members are ordered from the worst to the best."""

    HANG = "hang"
    CRASH = "crash"  # The device failed, or the process died.
    WRONG = "wrong"
    ERROR = "error"  # The call was refused.
    PASS = "pass"
    SKIPPED = "skipped"

    @property
    def failed(self) -> bool:
        return self not in (Result.PASS, Result.SKIPPED)


@dataclass(frozen=True)
class Step:
    operator: str
    tier: Tier
    # The result is None while the step runs.
    result: Result | None = None
    detail: str = ""
    # The largest differences from the fp32 reference and the vendor's kernel, as shares of the tolerance.
    error: float | None = None
    error_to_vendor: float | None = None
    # Whether the tier was also captured in a graph and replayed.
    in_graph: bool = False

    def to_line(self) -> str:
        return _MARK + json.dumps(asdict(self))

    @classmethod
    def from_line(cls, line: str) -> "Step | None":
        _, mark, text = line.partition(_MARK)
        try:
            parts = json.JSONDecoder().raw_decode(text)[0] if mark else None
        except ValueError:
            return None
        if parts is None:
            return None
        result = parts["result"] and Result(parts["result"])
        return cls(**{**parts, "tier": Tier(parts["tier"]), "result": result})
