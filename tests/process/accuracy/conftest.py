import itertools

import pytest

from ascend_cli.accuracy.job import plan_job
from ascend_cli.accuracy.options import AccuracyOptions
from ascend_cli.accuracy.run import AccuracyRun
from ascend_cli.launch.options import LaunchOptions
from testkit.toy_server import STEP


@pytest.fixture
def examine(tmp_path):
    """What `ascend accuracy --url` does, without the cost of a process."""
    numbers = itertools.count()

    def run(toy, **options):
        folder = tmp_path / f"run-{next(numbers)}"
        folder.mkdir()
        asked = AccuracyOptions(LaunchOptions(), **{"url": toy.url, "step_tokens": STEP, **options})
        done = AccuracyRun(plan_job(asked), folder, lambda _: None)
        done.execute()
        return done

    return run
