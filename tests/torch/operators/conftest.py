import pytest
import torch

from ascend_runtime.operators import attention, delta_rule, experts


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """These tensors are small, and threads that spin for a busy core make them a hundred times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        yield


@pytest.fixture(params=["eager", "capturing"])
def either_path(request, monkeypatch):
    """Operators take another path when they may not read lengths or routing."""
    if request.param == "capturing":
        for module in (attention, delta_rule, experts):
            monkeypatch.setattr(module, "readable", lambda tensor: False)
