"""From a chip, a release and the user's choices to an operator plan and the graph mode that suits it."""

from ascend_cli.tiers.choices import Choices, fallback_option
from ascend_cli.tiers.resolution import Resolution, resolve

__all__ = ["Choices", "Resolution", "fallback_option", "resolve"]
