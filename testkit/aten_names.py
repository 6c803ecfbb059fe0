"""Writes the CLI's list of aten operators: `python -m testkit.aten_names`."""

import textwrap
from pathlib import Path

import torch

from ascend_cli.launch import operator_names
from ascend_runtime.operator_kinds import is_plumbing

LIST = Path(operator_names.__file__).with_name("aten_operators.txt")


def listing():
    computes = {}
    for full_name in torch._C._dispatch_get_all_op_names():
        name, _, overload = full_name.partition(".")
        if name.startswith("aten::") and torch._C._dispatch_has_kernel(full_name):
            arguments = torch._C._get_schema(name, overload).arguments
            view = any(argument.alias_info and not argument.alias_info.is_write for argument in arguments)
            computes[name] = computes.get(name, False) or not (view or is_plumbing(name))
    words = (("" if computes[name] else "-") + name.removeprefix("aten::") for name in sorted(computes))
    heading = "# Written by `python -m testkit.aten_names`. A dash marks views, allocation and copies.\n"
    return heading + textwrap.fill(" ".join(words), 110, break_on_hyphens=False) + "\n"


if __name__ == "__main__":
    LIST.write_text(listing())
