# Short texts, each in English and Chinese.
version: 1
phrases:
  inferred: ["This cause is inferred, not confirmed.", 此原因为推断，尚未证实。]
  unresolved: [The cause is not established., 根因尚未确定。]
  asynchronous:
  - "Launches are asynchronous, so the operator named[[ ({operator})]] is where the error was noticed, and may be innocent."
  - "算子是异步下发的，报错中的算子[[（{operator}）]]只是发现错误的位置，未必是肇因。"
  bisect:
  - "To find the operator or setting at fault: `ascend bisect {model} -- YOUR_VLLM_FLAGS`"
  - "要找出肇事的算子或设置：`ascend bisect {model} -- 你的vLLM参数`"
  workaround:
  - "`ascend serve` has a workaround, `{cure}`, and applies it by default[[ where the fault is known ({scope})]]."
  - "`ascend serve` 提供规避方法 `{cure}`，并[[在已知受影响的环境（{scope}）中]]默认启用。"
  stalled_in: ["Stalled in {process}:", "卡在 {process}："]
  launched_as: ["The launch: {command}", "启动命令：{command}"]
  not_checked: ["Not checked: {check}", "未检查：{check}"]
  because: ["{reason}", "{reason}"]
  check_own_knowledge: [your own knowledge files, 自定义知识文件]
  check_file: [a file, 某个文件]
  check_nodes: [the comparison of nodes, 节点对比]
  check_device_nodes: [device nodes, 设备节点]
  check_driver_files: [the driver's files, 驱动文件]
  check_driver_answer: [npu-smi, npu-smi]
  check_chip_support: [support for the chip, 芯片是否受支持]
  check_chip_health: [chip health, 芯片健康状态]
  check_chip_memory: [chip memory, 显存占用]
  check_shared_memory: [shared memory, 共享内存]
  check_cann: [CANN, CANN]
  check_nnal: [NNAL, NNAL]
  check_toolkits_sourced: [whether CANN and NNAL are sourced, CANN 和 NNAL 是否已 source]
  check_build_family: [the family that vllm-ascend was built for, vllm-ascend 构建时的芯片系列]
  check_release_matrix: [the release matrix, 版本配套关系]
  check_api_drift: [API drift, 接口差异]
  check_packages: [Python packages, Python 包]
  check_combinations: [harmful combinations, 有害的版本和变量组合]
  check_triton_compiler: [bishengir-compile, bishengir-compile]
  check_variables: [variables that this release ignores, 本版本忽略的环境变量]
  check_known_faults: [known faults, 已知问题]
  check_computation: [a computation on the device, 设备上的试算]
  check_recipe: [the recipe's launch, 配方的启动检查]
  crashed: ["The check itself failed: {error}", "检查本身出错：{error}"]
  no_npu: [No NPU was found., 没有找到 NPU。]
  other_chip: ["--soc names the chip, so this host's hardware was left alone.", "已用 --soc 指定芯片，未检查本机硬件。"]
  no_usable_chip: [No chip is usable., 没有可用的芯片。]
  no_family: [No supported chip family is known here., 未得知受支持的芯片系列。]
  no_soc: [The chip's whole name is not known., 不知道芯片的完整型号。]
  no_table: [There is no table from npu-smi., 没有 npu-smi 的输出。]
  no_version: ["The version of {name} is not known.", "不知道 {name} 的版本。"]
  no_variables: [The report lists no variables., 报告中没有环境变量。]
  no_vocabulary: ["The variables that vllm-ascend {release} reads are not known.", "不知道 vllm-ascend {release} 读取哪些环境变量。"]
  no_build_info: [vllm-ascend's _build_info.py is not available., 无法获得 vllm-ascend 的 _build_info.py。]
  no_compiler: ["bishengir-compile was not found, and nothing here needs it.", "没有找到 bishengir-compile，当前也不需要它。"]
  no_shm_mount: [/proc/mounts does not list /dev/shm., /proc/mounts 中没有 /dev/shm。]
  no_description: ["{name} describes no machine. Run `ascend doctor --json` on each node, with no file.", "{name} 中没有主机信息。请在每个节点上不带文件运行 `ascend doctor --json`。"]
  not_installed: ["{name} is not installed.", "未安装 {name}。"]
  unreadable: ["{count} source files could not be parsed, such as {name}.", "有 {count} 个源文件无法解析，如 {name}。"]
  drift_absent: [not in this vLLM, 当前 vLLM 中不存在]
  drift_keyword: ["vLLM passes {arguments}, which the plugin does not take", "vLLM 传入了插件不接受的 {arguments}"]
  drift_positional: ["vLLM passes more arguments than the plugin takes ({arguments})", "vLLM 传入的参数多于插件接受的数量（{arguments}）"]
  drift_twice: ["the plugin has {arguments} in another position", "{arguments} 在插件中的位置不同"]
  drift_missing: ["the plugin requires {arguments}, which vLLM does not pass", "插件需要 {arguments}，但 vLLM 没有传入"]
  severity_error: [error, 错误]
  severity_warning: [warning, 警告]
  severity_info: [info, 提示]
  label_evidence: ["Evidence:", "证据："]
  label_cause: ["Cause:", "原因："]
  label_fix: ["Fix:", "处理："]
  label_knock_on: ["Follows from it:", "连带错误："]
  label_source: ["Source:", "来源："]
  summary:
  - "Errors: {errors}. Warnings: {warnings}.[[ Checks passed: {passed}.]][[ Not checked: {skipped}.]]"
  - "错误 {errors} 个，警告 {warnings} 个。[[通过 {passed} 项检查。]][[未检查 {skipped} 项。]]"
