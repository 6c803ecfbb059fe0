import os

import pytest

_ENGINE_VARIABLES = (
    *("ASCEND_", "ATB_", "ACL_", "HCCL_", "LCCL_", "GLOO_", "TP_SOCKET", "OMP_", "RAY_", "TRITON_", "VLLM_"),
    *(
        "TASK_QUEUE",
        "PYTORCH_NPU",
        "TORCH_DEVICE",
        "HF_",
        "MODELSCOPE_",
        "OPENAI_",
        "PYTHONPATH",
        "PYTHONHOME",
    ),
)


@pytest.fixture(autouse=True)
def _plain_shell(monkeypatch, tmp_path):
    """No variable, model or built engine of the developer's reaches a golden test."""
    for name in list(os.environ):
        if name.startswith(_ENGINE_VARIABLES):
            monkeypatch.delenv(name)
    for name in ("HF_HOME", "MODELSCOPE_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.chdir(tmp_path)
