"""What commit 1b0f703 did, and the means to compare today's `ascend` with it. See data/README.md."""

import contextlib
import functools
import io
import json
import os
import sys
import tarfile
from pathlib import Path
from unittest import mock

import typer.main

from ascend_cli.app import main
from testkit.cli import Result

DATA = Path(__file__).with_name("data")
REPOSITORY = Path(__file__).parents[2]
CASES = REPOSITORY / "tests" / "cases"
RECORDING = bool(os.environ.get("GOLDEN_RECORD"))

# This is the shape of Qwen3-8B.
MODEL_CONFIG = {
    "model_type": "qwen3",
    "torch_dtype": "bfloat16",
    "hidden_act": "silu",
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
}


# Typer would build all the commands anew for each call, which takes half of the call's time.
_get_command = functools.cache(typer.main.get_command)


def ascend(*args, env=None):
    """Run the command in this process, which is much quicker than starting another."""
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["ascend", *map(str, args)]),
        mock.patch.object(sys, "excepthook", sys.excepthook),
        mock.patch.object(typer.main, "get_command", _get_command),
        mock.patch.dict(os.environ, env or {}),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as end:
            status = int(end.code or 0)
    return Result(status, stdout.getvalue(), stderr.getvalue())


def write_model(folder, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(MODEL_CONFIG | changes))
    return folder


def _filled(content, root):
    for placeholder, path in (("@ROOT@", root), ("@PYTHON@", sys.executable), ("@REPOSITORY@", REPOSITORY)):
        content = content.replace(placeholder.encode(), os.fsencode(path))
    return content


def stored_file(name, root):
    """Copy a file that the release wrote into `root`, with its placeholders filled in."""
    (root / name).write_bytes(_filled((DATA / "files" / name).read_bytes(), root))
    return root / name


def stored_run(name, root):
    """Unpack a run folder that the release wrote as `root/runs/name`, with its placeholders filled in."""
    folder = root / "runs" / name
    with tarfile.open(DATA / "runs" / f"{name}.tar.xz") as archive:
        for member in archive:
            path, content = folder / member.name, archive.extractfile(member).read()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if path.suffix == ".ring" else _filled(content, root))
    return folder


@functools.cache
def table(name):
    path = DATA / f"{name}.json"
    return {} if RECORDING and not path.exists() else json.loads(path.read_text(encoding="utf-8"))


def released(name, key, today):
    """Give what the release had under this key of a table. While recording, store `today` there first."""
    if RECORDING:
        table(name)[key] = json.loads(json.dumps(today))
        rows = (f"{json.dumps(key)}: {json.dumps(row)}" for key, row in sorted(table(name).items()))
        (DATA / f"{name}.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    return table(name)[key]


# The keys of these objects are names of variables, operators and the like, which vary from run to run.
_MAPPINGS = {"env", "fallbacks", "variables", "versions", "flags", "involved", "passed", "skipped"}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def key_paths(data):
    """Map each nested key path, such as `.findings[].id`, to the JSON types that are found there."""
    found = {}

    def walk(value, path):
        found.setdefault(path, set()).add(_TYPES.get(type(value), "null"))
        if isinstance(value, dict):
            for key, inner in value.items():
                walk(inner, f"{path}.{'*' if path.rpartition('.')[2] in _MAPPINGS else key}")
        elif isinstance(value, list):
            for inner in value:
                walk(inner, f"{path}[]")

    walk(data, "")
    return {path: "|".join(sorted(types)) for path, types in found.items() if path}


def assert_released_keys(name, data, *, same_run=False):
    """Assert that `data` has every key that the release gave in this mode, with the same JSON type.

    The modes are the keys of data/json_keys.json. A run that differs from the recorded one may have a null or
    an empty list where that had a value, so these pass unless `same_run` is set. A key may never be absent.
    """
    today = key_paths(data)
    wrong = {}
    for path, types in released("json_keys", name, today).items():
        had, has = set(types.split("|")) - {"null"}, set(today.get(path, "").split("|")) - {"null", ""}
        if path not in today:
            parent = path.removesuffix("[]") if path.endswith("[]") else path.rpartition(".")[0]
            is_key = not path.endswith(("[]", ".*"))
            if same_run or (is_key and (not parent or "object" in today.get(parent, ""))):
                wrong[path] = f"it was {types}, and is absent"
        elif had and (has - had or (same_run and not has)):
            wrong[path] = f"it was {types}, and is {today[path]}"
    assert not wrong, f"The JSON of {name!r} differs from the released one: {wrong}"


def assert_released_answer(name, result, status):
    """Assert the exit status and the JSON keys of a call that repeats the recorded one."""
    assert result.status == status, result.stderr + result.stdout
    assert result.json["schema"] == 1
    assert_released_keys(name, result.json, same_run=True)


def assert_released_findings(name, result):
    """Assert that the doctor gives the released status, and the released ids with their severities."""
    found = [f"{finding['severity']} {finding['id']}" for finding in result.json["findings"]]
    today = {"status": result.status, "findings": found}
    old = released("findings", name, today)
    assert result.status == old["status"]
    assert [finding for finding in old["findings"] if finding not in found] == [], found
    if old["status"] == 1:
        assert found[0] == old["findings"][0], "The root cause must still come first."
