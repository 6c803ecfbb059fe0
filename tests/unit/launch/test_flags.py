import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.flags import count, format_flags, merge_flags, parse_flags
from ascend_cli.launch.options import LaunchOptions


@pytest.mark.parametrize(
    ("words", "flags"),
    [
        ("-tp 2", {"tensor-parallel-size": "2"}),
        ("--tensor_parallel_size=2", {"tensor-parallel-size": "2"}),
        ("--tensor-parallel 2", {"tensor-parallel-size": "2"}),
        ("--max-model-len -1", {"max-model-len": "-1"}),
        ("--no-enable-prefix-caching -ep", {"enable-prefix-caching": False, "enable-expert-parallel": True}),
        ("--served-model-name a b", {"served-model-name": ["a", "b"]}),
        ("--dtype half --dtype bfloat16", {"dtype": "bfloat16"}),
        ("--middleware a.b --middleware c.d", {"middleware": ["a.b", "c.d"]}),
        ("-O3", {"optimization-level": "3"}),
        ("--chat-template=a.b", {"chat-template": "a.b"}),
        (
            '-cc {"mode":3} -cc.pass_config.x=true',
            {"compilation-config": {"mode": 3, "pass_config": {"x": True}}},
        ),
        ("-cc.custom_ops+ a,b", {"compilation-config": {"custom_ops": ["a", "b"]}}),
        ("--additional_config.a_b text", {"additional-config": {"a_b": "text"}}),
    ],
)
def test_each_spelling_that_vllm_accepts(words, flags):
    assert parse_flags(words.split()) == flags


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-cc", "{'a': 1}"], "needs a JSON object"),
        (["--additional-config", "{“a”: 1}"], "needs a JSON object"),
        (["--additional-config"], "needs a JSON object"),
        (["-cc.mode"], "needs one value"),
        (["--dtype", "half", " "], "only a space"),
        (["--dtype", "half", " --seed", "1"], "begins with a space"),
        (["--dtype", "half", "—seed", "1"], "long dash"),
        (["stray"], "not a flag"),
    ],
)
def test_bad_flags(words, message):
    with pytest.raises(UsageError, match=message):
        parse_flags(words)


def test_json_is_merged_key_by_key_and_lists_are_replaced():
    ours = {"additional-config": {"group": {"a": 1, "sizes": [1, 2]}}, "seed": 1}
    theirs = {"additional-config": {"group": {"b": 2, "sizes": [4]}}, "seed": None}
    assert merge_flags(ours, theirs) == {"additional-config": {"group": {"a": 1, "b": 2, "sizes": [4]}}}
    assert ours["additional-config"]["group"] == {"a": 1, "sizes": [1, 2]}


@pytest.mark.parametrize(("text", "number"), [("8", 8), ("32k", 32000), ("32K", 32768), ("1.5k", 1500)])
def test_counts(text, number):
    assert count({"n": text}, "n") == number


@pytest.mark.parametrize("value", ["0", "-2", "two", "1.5", True, ["1", "2"]])
def test_bad_counts(value):
    with pytest.raises(UsageError, match="whole number"):
        count({"n": value}, "n")


_words = st.text("abc01 ./'昇", min_size=1).filter(str.strip)
_json = st.dictionaries(
    _words, st.recursive(st.integers() | _words, lambda inner: st.dictionaries(_words, inner))
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dictionaries(
        st.from_regex(r"x[a-z]{2,5}(-[a-z]{1,5})?", fullmatch=True),
        st.booleans() | _words | st.just("--odd") | st.lists(_words, min_size=2) | _json,
    )
)
def test_formatted_flags_are_read_back(flags):
    assert parse_flags(format_flags(flags)) == flags


def test_a_search_can_switch_flags_and_variables_off_and_on_again(draft):
    options = LaunchOptions(engine_args=("-sc", '{"method":"ngram"}', "--seed", "1"))
    off = options.with_flags({"speculative-config": None, "async-scheduling": False}).with_env({"A": None})
    assert off.to_arguments("--json") == [
        *("--without", "speculative-config", "--unset", "A", "--json"),
        *("--", "--seed", "1", "--no-async-scheduling"),
    ]
    assert off.with_flags({"speculative-config": {"method": "mtp"}}).without == ()
    assert TypeAdapter(LaunchOptions).validate_python(off.to_json()) == off


def test_stored_options_hold_no_key():
    options = LaunchOptions(env={"HF_TOKEN": "hush-1"}, engine_args=("--api-key", "hush-2", "--seed", "1"))
    assert "hush" not in f"{options!r} {options.to_json()} {options.to_arguments()}"
    assert options.to_arguments() == ["--", "--seed", "1"]
