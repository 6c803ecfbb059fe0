"""The operator's side of `ascend`. Nothing here imports torch or vLLM, so it works when they are broken."""

__version__ = "0.1.0"
