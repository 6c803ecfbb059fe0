"""Stands in for torch_npu. As with the real wheel, `import torch` loads it."""

import sys


def _autoload() -> None:
    """The entry point that torch calls. Importing this module has done the work."""


def _install() -> None:
    # This comes after `_autoload` exists, since importing torch looks for it.
    import torch  # noqa: F401

    from ascend_virtual.install import install

    install(sys.modules[__name__])


_install()
