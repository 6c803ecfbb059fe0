"""A small computation on each visible chip, in a child process, compared with the CPU's result."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from ascend_cli import subprocesses
from ascend_cli.diagnosis.findings import Finding
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.logs.explain import explain_output
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.hardware.host import Host

# Every product and sum is a small whole number, which float16 holds exactly, so any difference is a fault.
_SCRIPT = f"""{subprocesses.SAY}
import torch, torch_npu
a, b = torch.randint(-3, 4, (2, 64, 64), generator=torch.Generator().manual_seed(0)).float()
expected = a @ b + a
for device in range(torch_npu.npu.device_count()):
    say(["began", device])
    torch_npu.npu.set_device(device)
    x, y = a.half().to(f"npu:{{device}}"), b.half().to(f"npu:{{device}}")
    say(["right" if torch.equal((x @ y + x).cpu().float(), expected) else "wrong", device])
"""


def computation(host: Host, stack: Stack, python: Path, knowledge: Knowledge) -> Iterator[Finding]:
    if "torch-npu" not in stack.versions:
        yield knowledge.skipped("computation", "not_installed", name="torch-npu")
        return
    # A process that waits for a stuck driver cannot be killed.
    if not stack.inventory.chips or stack.inventory.npu_smi_hung:
        yield knowledge.skipped("computation", "no_usable_chip")
        return
    deadline = host.device_timeout + host.timeout * len(stack.inventory.chips)
    # CANN leaves its compiler's files in the working folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        answer = subprocesses.run([python, "-c", _SCRIPT], deadline, host.environ, Path(scratch))
    outcomes = {device: word for word, device in answer.results}
    evidence = "\n".join(f"npu:{device}: {word}" for device, word in outcomes.items())
    stuck = next((f"npu:{device}" for device, word in outcomes.items() if word == "began"), None)
    if wrong := [f"npu:{device}" for device, word in outcomes.items() if word == "wrong"]:
        yield knowledge.finding("computation-wrong", evidence, devices=", ".join(wrong))
    if answer.timed_out:
        yield knowledge.finding(
            "computation-hangs", f"{evidence}\n{python} {answer.failure}".strip(), device=stuck
        )
    elif not answer.ok:
        yield from explain_output(answer.output, knowledge)
        yield knowledge.finding(
            "computation-failed", f"{evidence}\n{python} {answer.failure}".strip(), device=stuck
        )
    elif not outcomes:
        yield from explain_output(answer.output, knowledge)
        yield knowledge.finding("torch-npu-sees-no-device", "torch_npu.npu.device_count() == 0")
    elif not wrong:
        yield knowledge.finding("computation-right", evidence, count=len(outcomes))
