"""The flags that are read from vLLM's source, against its real parser."""

import json
import subprocess

import pytest

from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_cli.launch.virtual_engine import build
from ascend_cli.launch.vllm_flags import read_flags

pytestmark = [pytest.mark.engine, pytest.mark.slow]

LIST = """
import json
from vllm.entrypoints.openai.cli_args import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser
names = make_arg_parser(FlexibleArgumentParser())._option_string_actions
print("\\n" + json.dumps([name[2:] for name in names if name.startswith("--")]))
"""


@pytest.mark.parametrize("release", ["0.18.0rc1", "0.23.0"])
def test_the_stored_and_the_read_flags_are_those_of_the_parser(tiny_model, release):
    launch = plan_launch(LaunchOptions(str(tiny_model), virtual="910b3", engine=release))
    engine = launch.target.virtual_engine
    build(engine)
    listed = subprocess.run(
        [engine.python, "-c", LIST], env=launch.environment, capture_output=True, text=True
    )
    assert listed.returncode == 0, listed.stderr[-3000:]
    real = set(json.loads(listed.stdout.splitlines()[-1]))
    assert launch.target.vllm_flags == read_flags(engine.site_packages / "vllm") == real
