# Harmful combinations of versions and variables.
version: 1
rules:
- id: triton-conflict
  certainty: verified
  versions: {triton: "", triton-ascend: "<3.2.1"}
  source: &two_tritons "#7359 !7497 triton-lang/triton-ascend#306"
  explains: [triton-half-removed, triton-overwritten, triton-inactive, unknown-failure]
  en:
    title: triton {triton} and triton-ascend {triton_ascend} are both installed
    cause: They share one package directory and overwrite each other. On x86, xgrammar pulls in triton.
    fix: &reinstall Run `pip uninstall -y triton triton-ascend`, then install triton-ascend alone (on a 310P, neither).
  zh:
    title: 同时安装了 triton {triton} 和 triton-ascend {triton_ascend}
    cause: 两者共用一个包目录，会互相覆盖。在 x86 上 xgrammar 会带入 triton。
    fix: &reinstall_zh 执行 `pip uninstall -y triton triton-ascend`，然后只安装 triton-ascend（310P 上两者都不装）。
- id: triton-may-conflict
  severity: warning
  certainty: inferred
  versions: {triton: ">=3.6", triton-ascend: ">=3.2.1,<3.6"}
  source: *two_tritons
  explains: [triton-half-removed, triton-overwritten, triton-inactive]
  en: {title: "triton {triton} may have overwritten triton-ascend {triton_ascend}", cause: "They share one package directory. An older triton beside this triton-ascend is seen in working set-ups, but this one is newer.", fix: *reinstall}
  zh: {title: "triton {triton} 可能覆盖了 triton-ascend {triton_ascend}", cause: "两者共用一个包目录。正常环境中也能见到较旧的 triton 与它并存，但这个 triton 更新。", fix: *reinstall_zh}
- id: launch-blocking-set
  severity: warning
  variables: {ASCEND_LAUNCH_BLOCKING: "1"}
  source: "!3574"
  en: {title: ASCEND_LAUNCH_BLOCKING=1 is set, cause: "It makes every launch wait for the device, and most releases of vllm-ascend refuse it unless graphs are off.", fix: "`unset ASCEND_LAUNCH_BLOCKING`, unless you are debugging with --enforce-eager."}
  zh: {title: 设置了 ASCEND_LAUNCH_BLOCKING=1, cause: "它让每次下发都等待设备；多数 vllm-ascend 版本 只在关闭图模式时才允许。", fix: "除非正在用 --enforce-eager 调试，否则请执行 `unset ASCEND_LAUNCH_BLOCKING`。"}
- id: task-queue-2-set
  severity: warning
  certainty: verified
  variables: {TASK_QUEUE_ENABLE: "2"}
  source: "verl-project/verl!6562"
  en: {title: TASK_QUEUE_ENABLE=2 is set, cause: "torch_npu refuses to capture a graph with it, so only eager mode starts.", fix: "`export TASK_QUEUE_ENABLE=1`"}
  zh: {title: 设置了 TASK_QUEUE_ENABLE=2, cause: "此时 torch_npu 拒绝图捕获，只有 eager 模式能启动。", fix: "`export TASK_QUEUE_ENABLE=1`"}
- id: verbose-plog
  severity: warning
  variables: {ASCEND_GLOBAL_LOG_LEVEL: "[01]"}
  source: CANN's reference of environment variables
  en: {title: ASCEND_GLOBAL_LOG_LEVEL makes CANN log every call, cause: "At debug or info level, the log slows serving and fills the disk.", fix: "`unset ASCEND_GLOBAL_LOG_LEVEL` when you have finished debugging."}
  zh: {title: ASCEND_GLOBAL_LOG_LEVEL 使 CANN 记录每次调用, cause: "debug 或 info 级别的日志会拖慢服务并占满磁盘。", fix: "调试结束后请执行 `unset ASCEND_GLOBAL_LOG_LEVEL`。"}
- id: cuda-visible-devices
  severity: warning
  variables: {CUDA_VISIBLE_DEVICES: ".+"}
  source: vllm-ascend's platform.py
  en: {title: CUDA_VISIBLE_DEVICES does not choose NPUs, cause: "Ascend ignores it.", fix: "Set ASCEND_RT_VISIBLE_DEVICES instead."}
  zh: {title: CUDA_VISIBLE_DEVICES 不能选择 NPU, cause: "Ascend 会忽略它。", fix: "请改用 ASCEND_RT_VISIBLE_DEVICES。"}
- id: aiv-collectives
  severity: info
  families: [A2, A3, A5]
  variables: {HCCL_OP_EXPANSION_MODE: AIV}
  source: "#14928 #15035 #3881"
  en: {title: HCCL_OP_EXPANSION_MODE=AIV is set, cause: "The tutorials recommend it, but it has deadlocked with MoE's MC2 and with collectives on several streams.", fix: "If the server hangs, try first without it."}
  zh: {title: 设置了 HCCL_OP_EXPANSION_MODE=AIV, cause: "教程推荐该设置，但它曾与 MoE 的 MC2 及多 stream 集合通信发生死锁。", fix: "如果服务卡死，请先去掉它再试。"}
- id: execute-timeout-overridden
  timeout: true
  severity: warning
  releases: ">=0.23"
  variables: {VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS: "[0-9]{1,3}|1[0-7][0-9]{2}|18[0-2][0-9]|183[0-5]"}
  source: vllm-ascend's platform.py
  en: {title: "vllm-ascend {vllm_ascend} ignores this VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS", cause: "It turns any value under 1836 into 3000, so a hung worker is noticed only after 50 minutes.", fix: "Detect hangs with `ascend serve --restart` or `ascend probe`."}
  zh: {title: "vllm-ascend {vllm_ascend} 会忽略该 VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS", cause: "小于 1836 的值都会被改成 3000，因此 worker 卡死要 50 分钟后才会被发现。", fix: "请用 `ascend serve --restart` 或 `ascend probe` 检测卡死。"}
