"""A running `vllm serve`, from building its environment to ending its last process."""

from ascend_cli.engine.process import Supervised
from ascend_cli.engine.server import Engine
from ascend_cli.engine.stages import Stage

__all__ = ["Engine", "Stage", "Supervised"]
