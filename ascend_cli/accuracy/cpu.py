"""The `cpu` reference: `transformers` in float32, in the engine's environment."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from ascend_cli.accuracy.children import run_logged
from ascend_cli.accuracy.comparison import compare
from ascend_cli.accuracy.examination import Opinion
from ascend_cli.accuracy.limits import measured_noise
from ascend_cli.accuracy.traces import TOP_K, Step, Trace
from ascend_cli.errors import CannotTell, UsageError
from ascend_cli.launch.flags import lookup
from ascend_cli.launch.hubs import USE_MODELSCOPE
from ascend_cli.launch.installation import read_installation
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.staging import python_path
from ascend_cli.launch.variables import is_on

_DTYPES = {"half": "float16", "float": "float32"}
_OTHERWISE = "Use --reference eager, or a baseline saved on another machine."


@dataclass(frozen=True)
class CpuReference:
    python: Path
    model: str
    env: Mapping[str, str] = field(repr=False)
    dtype: str = "auto"
    revision: str | None = None
    trust_remote_code: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def for_launch(cls, launch: Launch, model: str | None) -> "CpuReference":
        """Refuses now what would fail only after the engine has run."""
        facts, flags, python = launch.model.facts, launch.flags, launch.target.python
        if model is None and (facts.quantization or "quantization" in flags):
            raise UsageError(
                f"transformers cannot read the quantised weights of {launch.model.name} on a CPU.",
                "Name the unquantised model with --reference-model, and allow for the loss with --tolerance.",
            )
        need, have = 2 * (facts.weight_bytes or 0), psutil.virtual_memory().total
        if need > have:
            raise UsageError(
                f"In float32 the model needs {need / 2**30:.0f} GB, and this host has {have / 2**30:.0f} GB.",
                _OTHERWISE,
            )
        assert python is not None
        dtype = str(flags.get("dtype", "auto"))
        revision = flags.get("revision") if model is None else None
        return cls(
            python,
            _existing(model) if model else launch.model.argument,
            {
                **os.environ,
                **launch.secret_env,
                **{k: v for k, v in launch.wish.env.items() if v is not None},
            },
            _DTYPES.get(dtype, dtype),
            str(revision) if revision else None,
            bool(flags.get("trust-remote-code")),
            lookup(flags, "hf-overrides") or {},
        )

    @classmethod
    def beside(cls, model: str, python: str | None) -> "CpuReference":
        """For a server that we did not launch."""
        installation = read_installation(python)
        if missing := [name for name in ("torch", "transformers") if name not in installation.versions]:
            raise UsageError(
                f"--reference cpu needs {' and '.join(missing)}, which {installation.python} lacks.",
                "Give --python an interpreter that has them.",
            )
        return cls(installation.python, _existing(model), dict(os.environ))

    def opinion(self, traces: Sequence[Trace], folder: Path) -> Opinion:
        request = {
            "model": self.model,
            "revision": self.revision,
            "modelscope": is_on(self.env.get(USE_MODELSCOPE)),
            "trust_remote_code": self.trust_remote_code,
            "overrides": self.overrides,
            "dtype": self.dtype,
            "top_k": TOP_K,
            "sequences": [(trace.prompt.tokens, trace.tokens) for trace in traces],
        }
        path = python_path(virtual=False, inherited=self.env.get("PYTHONPATH"))
        # Without autoload, torch leaves torch_npu and the chips alone.
        env = {**self.env, "PYTHONPATH": path, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            asked, answered = Path(scratch, "request.json"), Path(scratch, "answer.json")
            asked.write_text(json.dumps(request))
            argv = [str(self.python), "-m", "ascend_runtime.cpu_reference", str(asked), str(answered)]
            fix = f"Name weights that transformers reads with --reference-model. Or: {_OTHERWISE}"
            run_logged("The cpu reference", argv, env, folder / "cpu.log", fix)
            answer = json.loads(answered.read_text())
        exact, rounded = (list(map(_scored, traces, answer[key])) for key in ("exact", "rounded"))
        if not all(step.is_valid for trace in (*exact, *rounded) for step in trace.steps):
            raise CannotTell("The cpu reference itself gives NaN.", "Check the model's weights.")
        return Opinion(
            compare(zip(traces, exact, strict=True)),
            measured_noise(compare(zip(rounded, exact, strict=True))),
            {int(token): word for token, word in answer["words"].items()},
        )


def _scored(trace: Trace, tops: Sequence[Mapping[str, float]]) -> Trace:
    by_id = ({int(token): value for token, value in top.items()} for top in tops)
    return Trace(trace.prompt, tuple(map(Step, trace.tokens, by_id)))


def _existing(model: str) -> str:
    path = Path(model).expanduser()
    if path.is_dir():
        return str(path)
    if model.startswith(("/", ".", "~")):
        raise UsageError(
            f"There is no model folder {model} on this host.", "Give --reference-model its folder or hub id."
        )
    return model
