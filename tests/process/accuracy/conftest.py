import itertools

import pytest

from ascend_cli.accuracy.job import Asked, plan_job
from ascend_cli.accuracy.run import Run
from ascend_cli.launch.options import LaunchOptions
from testkit.toy_server import STEP


@pytest.fixture
def examine(tmp_path):
    """What `ascend accuracy --url` does, without the cost of a process."""
    numbers = itertools.count()

    def run(toy, **options):
        folder = tmp_path / f"run-{next(numbers)}"
        folder.mkdir()
        asked = Asked(LaunchOptions(), **{"url": toy.url, "step_tokens": STEP, **options})
        done = Run(plan_job(asked), folder, lambda _: None)
        done.execute()
        return done

    return run
