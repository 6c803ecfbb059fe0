"""Tests one assumption: `python -m ascend_runtime.self_test ID FAMILY real|virtual`."""

import importlib
import os
import sys
import traceback
from pathlib import Path

import torch

from ascend_runtime import reports, session
from ascend_runtime.check.tiers import open_device
from ascend_runtime.self_test.assumptions import ASSUMPTIONS
from ascend_runtime.self_test.observation import DidNotHold, NoEvidence, Observation, Standing
from ascend_runtime.self_test.rig import Rig
from ascend_runtime.switchboard import board


def observe(test: str, rig: Rig) -> Observation:
    module, _, function = test.partition(":")
    try:
        evidence = getattr(importlib.import_module(f"ascend_runtime.self_test.{module}"), function)(rig)
    except DidNotHold as broken:
        return Observation(Standing.BROKEN, str(broken))
    except NoEvidence as unclear:
        return Observation(Standing.UNCLEAR, str(unclear))
    except Exception as error:  # noqa: BLE001  # The test itself may be what does not fit this device.
        traceback.print_exc()
        return Observation(Standing.UNCLEAR, f"The test raised {type(error).__name__}: {error}")
    return Observation(Standing.HELD, evidence)


def main(name: str, family: str, kind: str) -> None:
    assumption = next(assumption for assumption in ASSUMPTIONS if assumption.id == name)
    device = open_device()
    if device.type != "npu":
        sys.exit("This interpreter's torch has no npu device.")
    if running := session.current():
        board.of(running).apply()
    torch.default_generator.manual_seed(0)
    versions = {
        name: str(getattr(sys.modules.get(name), "__version__", "")) for name in ("torch", "torch_npu")
    }
    print(Observation(versions=versions).to_line(), flush=True)
    rig = Rig(device, family, kind == "virtual", Path(os.environ[reports.VARIABLE]))
    with torch.inference_mode():
        print(observe(assumption.test, rig).to_line(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
