"""What a child says of its one assumption: a line once the device is open, and a line with the outcome."""

import json
from dataclasses import asdict, dataclass, field
from enum import Enum

_MARK = "ASCEND_CLI_SELF_TEST "


class Standing(str, Enum):
    HELD = "held"
    BROKEN = "did_not_hold"
    UNCLEAR = "could_not_tell"


class DidNotHold(Exception):
    """The device behaved otherwise than we assume."""


class NoEvidence(Exception):
    """The test could not bring about the state that it is about."""


@dataclass(frozen=True)
class Observation:
    # The standing is None while the test runs.
    standing: Standing | None = None
    detail: str = ""
    versions: dict[str, str] = field(default_factory=dict)

    def to_line(self) -> str:
        return _MARK + json.dumps(asdict(self))

    @classmethod
    def from_line(cls, line: str) -> "Observation | None":
        try:
            parts = json.JSONDecoder().raw_decode(line.partition(_MARK)[2])[0]
            return cls(**{**parts, "standing": parts["standing"] and Standing(parts["standing"])})
        except (ValueError, TypeError, KeyError):
            return None
