import pytest
import typer
from typer.testing import CliRunner

from ascend_cli.base.errors import UsageError
from ascend_cli.commands.options import add_command
from ascend_cli.launch.options import LaunchOptions


def read(*words):
    seen = []

    def command(options: LaunchOptions, own: int = 0):
        seen.append(options)

    app = typer.Typer()
    add_command(app, command)
    result = CliRunner().invoke(app, list(words), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return seen[0]


def test_options_written_as_words_are_read_back():
    options = LaunchOptions(
        model="a model",
        recipe="r",
        graph_mode="full",
        tier="torch",
        fallbacks=("a=host", "b*"),
        workarounds=False,
        record="off",
        virtual="310p3",
        soc="310p3",
        engine="0.23.0",
        faults=("hang=x,after=1",),
        python="/p",
        node=0,
        head="h",
        env={"A": "b=c", "B": "", "C": None},
        without=("--seed",),
        engine_args=("--port", "1", "--json"),
    )
    assert read(*options.to_arguments("--own", "1")) == options


def test_flags_after_the_dashes_are_never_taken_for_the_model():
    assert read("--", "-tp", "2") == LaunchOptions(engine_args=("-tp", "2"))
    assert read("--own", "1") == LaunchOptions()


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["m", "--tensor-parallel-size=2"], "MODEL -- --tensor-parallel-size"),
        (["m", "--no-workarounds", "-tp", "2"], "MODEL -- -tp"),
        (["--graph_mode", "full"], "Did you mean --graph-mode?"),
        (["my", "model"], "quotes"),
        ([""], "shell variable"),
        (["--env", "A"], "HCCL_BUFFSIZE=512"),
        (["--unset", "A=1"], "--unset HCCL_BUFFSIZE"),
    ],
)
def test_a_bad_call_gets_the_next_step(words, advice):
    with pytest.raises(UsageError) as caught:
        read(*words)
    assert advice in caught.value.fix
