"""One place where the plugin and vLLM do not fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    name: str
    """vLLM's name for what is missing, replaced or overridden."""
    certain: bool
    """False where only an optional feature loads the code, or the call may be meant for another class."""
    places: tuple[str, ...]
    """In the plugin, then in vLLM."""
    misfit: tuple[str, str] | None = None
    """None for an import."""
