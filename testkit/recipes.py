"""The names of the bundled recipes, and a recipe as a user writes one."""

from ascend_cli.launch.recipe import BUNDLED

NAMES = sorted(path.stem for path in BUNDLED.glob("*.yaml"))
MINE = """\
version: 1
description: 我的配方 [bold]
families: [a2]
graph_mode: Full-Decode-Only
fallbacks: [npu_rms_norm=torch]
flags:
  --max_num_seqs: 8
  seed: 1
  no-enable-prefix-caching: true
  additional-config: '{"weight_nz_mode": 2}'
  compilation-config: {cudagraph_capture_sizes: [1, 8]}
env:
  HCCL_BUFFSIZE: 512
  OMP_PROC_BIND: false
  HCCL_OP_EXPANSION_MODE: null
"""
