"""One request, and the kinds that describe it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

# A request has one kind from each of the first four rows, and any of the last.
ENDPOINTS = ("completion", "chat")
SAMPLINGS = ("greedy", "sampled")
LENGTHS = ("short", "long", "prefix")
LANGUAGES = ("english", "chinese")
EXTRAS = ("seeded", "top_k", "top_p", "penalties", "logprobs", "cancelled")
KINDS = ENDPOINTS + SAMPLINGS + LENGTHS + LANGUAGES + EXTRAS

LONG_PROMPT_BYTES = 1024


@dataclass(frozen=True)
class Request:
    """`body` is the JSON to post, without `model`. It is streamed unless it says `"stream": false`."""

    name: str
    body: dict[str, Any]
    kinds: tuple[str, ...] = ()
    cancel_after: int | None = None
    """Hang up after this many chunks."""
    private: bool = field(default=False, compare=False)
    """The prompt is a user's own, and stays out of the bug report."""

    def __post_init__(self) -> None:
        messages = self.body.get("messages", [])
        if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
            raise ValueError('"messages" must be a list of objects')

    @classmethod
    def of(cls, name: str, body: dict[str, Any], private: bool = False) -> "Request":
        """A request whose kinds are read from its body."""
        text = cls(name, body).text
        sampled = body.get("temperature") != 0
        penalties = body.get("presence_penalty") or body.get("frequency_penalty")
        has = {
            "seeded": sampled and body.get("seed") is not None,
            "top_k": sampled and (body.get("top_k") or 0) > 0,
            "top_p": sampled and (body.get("top_p") or 1) < 1,
            "penalties": penalties or body.get("repetition_penalty") not in (None, 1),
            "logprobs": body.get("logprobs") is not None and body["logprobs"] is not False,
        }
        kinds = (
            "chat" if "messages" in body else "completion",
            "sampled" if sampled else "greedy",
            "long" if len(text.encode(errors="replace")) > LONG_PROMPT_BYTES else "short",
            "chinese" if any("\u4e00" <= letter <= "\u9fff" for letter in text[:200]) else "english",
            *(kind for kind, present in has.items() if present),
        )
        return cls(name, body, kinds, private=private)

    @property
    def chat(self) -> bool:
        return "messages" in self.body

    @property
    def text(self) -> str:
        """The words of the prompt. Token ids and images have none."""
        prompt = self.body.get("prompt")
        parts = [message.get("content") for message in self.body["messages"]] if self.chat else [prompt]
        flat = [item for part in parts for item in (part if isinstance(part, list) else [part])]
        texts = (item.get("text") if isinstance(item, dict) else item for item in flat)
        return "\n".join(text for text in texts if isinstance(text, str))

    @cached_property
    def size(self) -> int:
        """About how many tokens the prompt has."""
        prompt = self.body.get("prompt")
        if isinstance(prompt, list) and prompt and isinstance(prompt[0], int):
            return len(prompt)
        guess = len(self.text.encode(errors="replace")) // 4 + 1
        kept = self.body.get("truncate_prompt_tokens")
        return min(guess, kept) if isinstance(kept, int) and kept > 0 else guess
