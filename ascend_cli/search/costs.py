"""The ranks by which one cure is cheaper than another: a judgement of the speed that each takes."""

from ascend_runtime.graph_rules import GraphMode

TUNING = 10
"""A variable or an optimisation of vllm-ascend."""
OPERATOR = 20
FEATURE = 30
"""A feature of vLLM, such as prefix caching."""
GRAPH = {GraphMode.FULL_DECODE_ONLY: 35, GraphMode.PIECEWISE: 40, GraphMode.NONE: 50}
"""A fallback that needs one of these modes ranks just after it."""
HEAVY = 60
"""An operator that would carry the weights to the host on every call."""
BROAD = 70
