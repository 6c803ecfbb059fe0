"""The real lm-eval, and a task for it that needs no network."""

import json
import subprocess
import sys
from pathlib import Path

import yaml
from uv import find_uv_bin

from ascend_cli.base.folders import cache_folder

PINS = Path(__file__).with_name("lm-eval.txt")


def lm_eval_python():
    """A cached environment of its own, with the pins of `lm-eval[api]` and `transformers`, and no torch."""
    python = cache_folder() / f"test-lm-eval-py3.{sys.version_info.minor}" / "bin" / "python"
    uv = [find_uv_bin(), "--quiet"]
    subprocess.run(
        [*uv, "venv", "--allow-existing", "--python", sys.executable, python.parents[1]], check=True
    )
    subprocess.run([*uv, "pip", "sync", "--python", python, PINS], check=True, timeout=600)
    return python


def write_task(folder, rows, **changes):
    (folder / "echoes.jsonl").write_text("".join(json.dumps({"q": q, "a": a}) + "\n" for q, a in rows))
    task = {
        "task": "echoes",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "echoes.jsonl")}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{q}}",
        "doc_to_target": "{{a}}",
        "generation_kwargs": {"until": ["<never>"], "max_gen_toks": 4, "temperature": 0},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    (folder / "echoes.yaml").write_text(yaml.safe_dump(task | changes))
    return folder / "echoes.yaml"
