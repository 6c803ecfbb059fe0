"""Tracebacks are read as structure, whatever is written between and around their lines."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.logs.lines import unwrap
from ascend_cli.logs.tracebacks import TracebackReader, module_of

HEADER = "Traceback (most recent call last):"
MODULES = ("vllm/v1/engine/core.py", "vllm_ascend/ops/gdn.py", "torch/_ops.py", "ray/_private/worker.py")
SOURCES = ("x = f(y)", 'raise ValueError("KeyError: no")', "except OSError:", "return self.run(", None)
ERRORS = ("KeyError: 'a'", "AssertionError", "torch._dynamo.exc.Unsupported: call", "RuntimeError: a: b")
PREFIXES = (
    "(Worker_TP{0} pid=30{0}) ERROR 07-01 08:13:15 [multiproc_executor.py:962] ",
    "(Worker pid=30{0}) (Worker_TP{0} pid=30{0}) ",
    "(VllmWorker rank={0} pid=30{0}) ERROR 07-01 08:13:15 worker.py:9] ",
    "(RayWorkerWrapper pid=30{0}, ip=192.0.2.1) ",
    "[rank{0}]: ",
    "[default{0}]:",
    "[2026-03-01 10:00:00] (Worker_TP{0} pid=30{0}) ",
    "run.log:12:(Worker_TP{0} pid=30{0}) ERROR 07-01 08:13:15 [core.py:9] ",
    "[0;36m(Worker pid=30{0})[0;0m [31mERROR[0m [90m07-01 08:13:15[0m [90m[core.py:9][0m ",
)
NOISE = "(Worker_TP0 pid=300) INFO 07-01 08:13:15 [loggers.py:1] ValueError: only quoted"
STACKS = st.tuples(
    st.lists(
        st.tuples(st.sampled_from(MODULES), st.sampled_from(("f", "<module>")), st.sampled_from(SOURCES)),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(ERRORS),
)
SEEDED = settings(max_examples=60, derandomize=True, deadline=None)


def frame(module, function="f"):
    return f'  File "/env/lib/python3.11/site-packages/{module}", line 7, in {function}'


def written(frames, error):
    lines = [HEADER]
    for module, function, source in frames:
        lines += [frame(module, function), *([f"    {source}", "    ^^^^"] if source else [])]
    return [*lines, error]


def read(lines):
    reader = TracebackReader()
    for number, line in enumerate(lines, 1):
        reader.read(number, unwrap(line))
    return reader.finish()


def places(traceback):
    return [(one.module, one.function, one.source or None) for one in traceback.frames]


@SEEDED
@given(st.lists(STACKS, min_size=1, max_size=4), st.sampled_from(PREFIXES), st.integers(0, 999))
def test_interleaved_ranks_keep_their_own_stacks(stacks, prefix, seed):
    queues = [[prefix.format(rank) + line for line in written(*stack)] for rank, stack in enumerate(stacks)]
    queues.append([NOISE] * 5)
    turns = [number for number, queue in enumerate(queues) for _ in queue]
    random.Random(seed).shuffle(turns)
    found = sorted(read([queues[turn].pop(0) for turn in turns]), key=lambda one: one.process)
    assert [(places(one), one.error) for one in found] == stacks


@SEEDED
@given(STACKS, st.integers(0, 5), st.booleans())
def test_a_paste_may_lose_its_start_and_its_indentation(stack, lost, stripped):
    frames, error = stack
    kept = frames[min(lost, len(frames) - 1) :]
    [found] = read(line.strip() if stripped else line for line in written(kept, error)[1:])
    assert (places(found), found.error) == (kept, error)


@SEEDED
@given(
    st.lists(
        st.one_of(
            st.text(max_size=30),
            st.sampled_from(
                [
                    *written([(MODULES[0], "f", None)], ERRORS[0]),
                    "During handling of the above exception",
                    "Current thread 0x1 (most recent call first):",
                    "Segmentation fault",
                    "what(): x",
                    "from user code:",
                ]
            ),
        ),
        max_size=40,
    )
)
def test_any_lines_give_tracebacks_that_lie_within_them(lines):
    for found in read(lines):
        assert 1 <= found.start <= found.line <= found.end <= len(lines)
        assert found.root().line <= found.line


def test_endless_tracebacks_keep_the_first_the_rare_and_the_last():
    common = written([(MODULES[0], "f", None)] * 3, "KeyError: 'a'")
    rare, last = (written([(MODULES[1], "g", None)] * 500, error) for error in ("OSError: x", "EOFError"))
    found = read([*common * 200, *rare, *common * 200, *last])
    assert len(found) < 80
    assert max(len(one.frames) for one in found) <= 160
    assert {one.exception for one in found} == {"KeyError", "OSError", "EOFError"}


@pytest.mark.parametrize(
    ("first", "second", "source", "root"),
    [
        ("IndexError: out", "RuntimeError: cleanup failed", "close()", "IndexError: out"),
        ("KeyError: 'x'", "ValueError: no such type", "raise ValueError(", "ValueError: no such type"),
        ("asyncio.exceptions.CancelledError", "OSError: real", "close()", "OSError: real"),
    ],
)
def test_the_root_of_a_chain(first, second, source, root):
    earlier = written([(MODULES[1], "caught", None), (MODULES[2], "f", None)], first)
    later = written([(MODULES[0], "outer", None), (MODULES[1], "caught", source)], second)
    [found] = read([*earlier, "", "During handling of the above exception, another occurred:", *later])
    assert found.root().error == root
    assert [one.function for one in found.root().frames[:2]] == ["outer", "caught"]


def test_an_echo_gives_the_error_that_it_quotes():
    [found] = read([frame(MODULES[0]), "RuntimeError: Worker failed with error 'bad size', please check it"])
    assert found.is_echo
    assert (found.root().error, found.root().frames) == ("bad size", [])


def test_rays_wrapper_is_an_echo_of_the_stack_after_it():
    lines = [frame(MODULES[3]), "ray.exceptions.RayTaskError(KeyError): ray::Worker.run() (pid=1)"]
    found = read([*lines, frame(MODULES[1]), "KeyError: 'a'"])
    assert [(one.is_echo, one.frames[-1].module) for one in found] == [
        (True, MODULES[3]),
        (False, MODULES[1]),
    ]


def test_the_compilers_error_goes_on_into_the_users_code():
    [found] = read([frame(MODULES[2]), ERRORS[2], "from user code:", frame(MODULES[1], "forward")])
    assert str(found.frames[-1]) == "vllm_ascend/ops/gdn.py:forward"


def test_a_crash_has_the_stack_of_the_thread_that_crashed():
    lines = ["Fatal Python error: Aborted", "Thread 0x1 (most recent call first):", frame(MODULES[3])]
    lines += ["Current thread 0x2 (most recent call first):", frame(MODULES[1]), frame(MODULES[0])]
    crash = read(line.replace(", in", " in") for line in lines)[0]
    assert (crash.error, [one.module for one in crash.frames]) == (lines[0], [MODULES[0], MODULES[1]])


def test_a_dump_of_py_spy_lists_the_innermost_frame_first():
    [found] = read(['Thread 9 (active): "MainThread"', f"  a ({MODULES[1]}:3)", f"  b ({MODULES[0]}:4)"])
    assert (found.is_dump, [one.function for one in found.frames]) == (True, ["b", "a"])


@pytest.mark.parametrize(
    "lines",
    [
        ["/w/vllm_ascend/ops/gdn.py:12: in forward", "    x = y[3]", "E   KeyError: 'a'"],
        ["│ /w/vllm_ascend/ops/gdn.py:12 in forward │", "│ ❱ 12 │ x = y[3] │", "KeyError: 'a'"],
        ["File /w/vllm_ascend/ops/gdn.py:12, in Net.forward(self)", "---> 12 x = y[3]", "KeyError: 'a'"],
    ],
    ids=["pytest", "rich", "ipython"],
)
def test_the_frames_of_other_tools(lines):
    [found] = read(lines)
    assert (list(map(str, found.frames)), found.error) == (
        ["vllm_ascend/ops/gdn.py:forward"],
        "KeyError: 'a'",
    )


@pytest.mark.parametrize("joint", ["\\n", " "])
def test_a_traceback_on_one_line(joint):
    frames = [(MODULES[0], "f", "x = f(y)"), (MODULES[1], "g", None)]
    [found] = read([joint.join(written(frames, "KeyError: 'a'"))])
    assert ([one.function for one in found.frames], found.error) == (["f", "g"], "KeyError: 'a'")


@pytest.mark.parametrize(
    ("path", "module"),
    [
        ("/vllm-workspace/vllm/vllm/v1/core.py", "vllm/v1/core.py"),
        ("/src/vllm/vllm-ascend/vllm_ascend/utils.py", "vllm_ascend/utils.py"),
        ("/envs/vllm/lib/python3.11/site-packages/torch/_ops.py", "torch/_ops.py"),
        ("/envs/vllm/lib/python3.11/asyncio/runners.py", "python3.11/asyncio/runners.py"),
        ("/home/someone/run.py", "run.py"),
    ],
)
def test_a_module_does_not_depend_on_where_it_is_installed(path, module):
    assert module_of(path) == module


def test_an_exception_without_a_message_takes_none_from_the_next_line():
    [found] = read([frame(MODULES[0]), "    assert x", "AssertionError", "Loading shards:   0%"])
    assert found.error == "AssertionError"
