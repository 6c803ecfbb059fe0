"""The names of the bundled recipes, and a recipe and a launch script as a user writes them."""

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
START = """\
#!/bin/bash
source /usr/local/Ascend/ascend-toolkit/set_env.sh
sysctl -w vm.swappiness=0
local_ip="xxxx"  # 改成本机的地址
export HCCL_IF_IP=$local_ip
export LD_PRELOAD=/lib/j.so:$LD_PRELOAD
unset http_proxy
TP=${TP:-2}
nohup vllm serve /models/模型 \\
  --host $local_ip --port 8004 \\
  --tensor_parallel_size $TP \\
  --max-model-len $((8 * 1024)) \\
  --additional-config '{
    "enable_cpu_binding": true,
    "weight_nz_mode": '$TP'
  }' > serve.log 2>&1 &
"""
