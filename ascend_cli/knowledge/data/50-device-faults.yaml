# Log signatures: device faults and timeouts. Here a code names a symptom, not a cause.
version: 1
signatures:
- id: device-memory-fault
  match: ["code:507054", "code:507053", "code:507055", "HBM MULTI BIT ECC ERROR", "UCE ERROR"]
  certainty: inferred
  source: torch-npu's rt_error_codes.h
  explains: &kernel_faults [aicore-exception, vector-core-exception, graph-execution-failed, aicore-timeout, vector-core-timeout, kernel-address-out-of-range]
  en:
    title: The device reports an error in its own memory (HBM or ECC)
    cause: The runtime blames, or suspects, the card's memory and not the software.
    fix: Check `npu-smi info -t ecc -i N` and `npu-smi info -t health -i N`. If the error follows this card, take it out of service.
  zh:
    title: 设备报告自身内存（HBM 或 ECC）错误
    cause: 运行时认定或怀疑是卡的内存故障，而不是软件问题。
    fix: 检查 `npu-smi info -t ecc -i N` 和 `npu-smi info -t health -i N`。若错误总跟随这张卡，请将其下线。
- id: index-out-of-range
  match: ["gather_v{version}...out of range", "Index {index:-?[0-9]+} out of range"]
  asynchronous: true
  suspects: [long-context, graphs, speculation]
  certainty: inferred
  source: "#1038 #14080 @notes"
  explains: *kernel_faults
  en:
    title: "A gather on the device used an index out of range[[: {index}]]"
    cause: A kernel's assertion failed. Its text may say "timeout or trap", but this is no timeout. The index is a position beyond the rotary table, a token id beyond the vocabulary, or stale padding.
    fix: Upgrade vllm-ascend, and check that the tokenizer is the model's own. With EPLB, the index may be an expert's, so turn that off.
  zh:
    title: "设备上的 gather 索引越界[[：{index}]]"
    cause: 算子断言失败。报错可能写着 “timeout or trap”，但并非超时。该索引可能是超出旋转位置表的位置、超出词表的 token id，或过期的填充。
    fix: 升级 vllm-ascend，并确认使用的是模型自带的 tokenizer。若开启了 EPLB，该索引可能是专家索引，请关闭它。
- id: task-timeout
  timeout: true
  match: ["code:107020"]
  unless: ["EI0002"]
  asynchronous: true
  certainty: inferred
  source: "#14928"
  explains: [vector-core-timeout]
  en:
    title: A device task timed out (107020)
    cause: In the confirmed case, AIV collectives deadlocked with MoE's MC2 combine on A3, even in eager mode. The code alone does not prove that.
    fix: "`unset HCCL_OP_EXPANSION_MODE` if it is AIV. With several ranks, it often only waited in a collective. Find the rank that stalled or failed first in the other logs, and between nodes check the NPU network with hccn_tool."
  zh:
    title: 设备任务超时（107020）
    cause: 已确认的案例是 A3 上 AIV 集合通信与 MoE 的 MC2 combine 死锁，eager 模式下也会发生。仅凭错误码不能断定。
    fix: 若 HCCL_OP_EXPANSION_MODE 为 AIV，请执行 `unset HCCL_OP_EXPANSION_MODE`。有多个 rank 时，它往往只是在集合通信中等待。请在其他日志中找出最先卡住或出错的 rank，跨节点时用 hccn_tool 检查 NPU 网络。
- id: vector-core-timeout
  timeout: true
  match: ["code:507034"]
  hints: ["Vector core execution timed out", "vector core timeout"]
  asynchronous: true
  certainty: inferred
  source: "#16446 #14296 #10299"
  explains: [concurrent-aiv]
  en:
    title: A vector core kernel timed out (507034)
    cause: In the confirmed cases, AIV collectives on two streams deadlocked, for instance with FlashComm1, multistream_overlap_shared_expert and data parallelism together. The code alone does not prove that.
    fix: Turn off any one of those three, or enable_dsa_cp; or `unset HCCL_OP_EXPANSION_MODE`. Otherwise give each process its own NPU, try --enforce-eager, and look for "fault kernel_name" in plog.
  zh:
    title: Vector Core 算子执行超时（507034）
    cause: 已确认的案例是两条 stream 上的 AIV 集合通信死锁，例如同时开启 FlashComm1、multistream_overlap_shared_expert 和数据并行。仅凭错误码不能断定。
    fix: 关闭上述三者之一或 enable_dsa_cp；或执行 `unset HCCL_OP_EXPANSION_MODE`。否则请让每个进程独占一张 NPU，尝试 --enforce-eager，并在 plog 中查找 “fault kernel_name”。
- id: concurrent-aiv
  match: ["multi groups include aiv alg"]
  role: waiting
  survivable: true
  certainty: inferred
  change: {env: {HCCL_OP_EXPANSION_MODE: null}}
  source: "#14296"
  en:
    title: Several HCCL groups use AIV at once, which can deadlock
    cause: HCCL warns of this in plog. The deadlock ends minutes later in a vector core timeout, 507034.
    fix: "`unset HCCL_OP_EXPANSION_MODE`, or turn off enable_dsa_cp or multistream_overlap_shared_expert."
  zh:
    title: 多个 HCCL 通信组同时使用 AIV，可能死锁
    cause: HCCL 在 plog 中给出了该警告。死锁会在几分钟后以 Vector Core 超时（507034）告终。
    fix: 执行 `unset HCCL_OP_EXPANSION_MODE`，或关闭 enable_dsa_cp 或 multistream_overlap_shared_expert。
- id: aicore-timeout
  suspects: [aiv, expert-parallel]
  timeout: true
  match: ["code:507014"]
  hints: ["aicore timeout", "The aicore execution times out"]
  asynchronous: true
  certainty: inferred
  source: "#4972 #5509 #9958"
  en:
    title: An AI Core kernel timed out (507014)
    cause: A kernel did not finish. A maintainer calls this a known problem of driver 24.1 with MoE dispatch; it has had other causes too.
    fix: Upgrade the driver and firmware to the HDK that is paired with your CANN. With several ranks, it often only waited in a collective. Find the rank that stalled or failed first in the other logs, and between nodes check the NPU network with hccn_tool. Try without HCCL_OP_EXPANSION_MODE=AIV.
  zh:
    title: AI Core 算子执行超时（507014）
    cause: 某个算子没有执行完。维护者指出这是 24.1 驱动在 MoE 分发中的已知问题；也有其他原因的案例。
    fix: 将驱动和固件升级到与 CANN 配套的 HDK。有多个 rank 时，它往往只是在集合通信中等待。请在其他日志中找出最先卡住或出错的 rank，跨节点时用 hccn_tool 检查 NPU 网络。可尝试去掉 HCCL_OP_EXPANSION_MODE=AIV。
- id: aicore-exception
  match: ["code:507015"]
  hints: ["aicore exception", "The aicore execution is abnormal", "there is an aicore error", "exception of aicore error", "fftsplus aicore error"]
  asynchronous: true
  certainty: unresolved
  source: "#5661 !11807 !7943 !10369"
  en:
    title: A kernel faulted on an AI Core (507015)
    cause: The code says that a kernel failed, not why.
    fix: Upgrade vllm-ascend. To name the kernel, look for "fault kernel_name" in plog, or rerun with --enforce-eager and ASCEND_LAUNCH_BLOCKING=1.
  zh:
    title: AI Core 算子执行异常（507015）
    cause: 错误码只说明算子失败，不说明原因。
    fix: 升级 vllm-ascend。要确定是哪个算子，可在 plog 中查找 “fault kernel_name”，或加上 --enforce-eager 和 ASCEND_LAUNCH_BLOCKING=1 重跑。
- id: vector-core-exception
  match: ["code:507035"]
  hints: ["vector core exception", "The vector core execution is abnormal", "there is an aivec error", "aivector error", "exception of aivec error", "errorStr: timeout or trap error"]
  asynchronous: true
  certainty: unresolved
  source: "!6042 #2763 #2349 #15903"
  en:
    title: A kernel faulted on a vector core (507035)
    cause: The code says that a kernel failed, not why.
    fix: Upgrade vllm-ascend, or fall back to the native operator with `ascend serve --fallback OP`. Look for "fault kernel_name" in plog.
  zh:
    title: Vector Core 算子执行异常（507035）
    cause: 错误码只说明算子失败，不说明原因。
    fix: 升级 vllm-ascend，或用 `ascend serve --fallback OP` 回退到原生算子。可在 plog 中查找 “fault kernel_name”。
- id: graph-execution-failed
  match: ["code:507011"]
  hints: ["the model stream execute failed", "Model execution failed"]
  asynchronous: true
  certainty: inferred
  source: "!9818 !10307 #11514 #8843"
  en:
    title: A task failed while a captured graph ran (507011)
    cause: The code names only the graph. Cases that were patched include a stale slot mapping in an idle replay, and a token id of -1 from MTP.
    fix: Retry with --enforce-eager, which cured a similar case, and upgrade vllm-ascend.
  zh:
    title: 图执行期间有任务失败（507011）
    cause: 错误码只说明图执行失败。已修复的案例有空闲回放时 slot mapping 过期、MTP 产生 -1 的 token id 等。
    fix: 用 --enforce-eager 重试（曾解决类似问题），并升级 vllm-ascend。
- id: aicpu-exception
  match: ["code:507018"]
  hints: ["aicpu exception", "The aicpu execution is abnormal"]
  asynchronous: true
  certainty: unresolved
  source: "#10720 #2105 #14309"
  en:
    title: An AI CPU operator failed (507018)
    cause: An operator on the device's own CPU raised an error. It was reported on the 310P, and with expert parallelism.
    fix: No fix is confirmed. Find the operator's name in ~/ascend/log/debug/plog, or rerun with --enforce-eager and ASCEND_LAUNCH_BLOCKING=1.
  zh:
    title: AI CPU 算子执行失败（507018）
    cause: 设备侧 CPU 上的算子报错，见于 310P 以及专家并行场景。
    fix: 尚无确认的修复。请在 ~/ascend/log/debug/plog 中查找算子名，或加上 --enforce-eager 和 ASCEND_LAUNCH_BLOCKING=1 重跑。
- id: suspect-remote-error
  match: ["code:507057", "SUSPECT REMOTE ERROR"]
  role: waiting
  asynchronous: true
  certainty: unresolved
  source: "#12461 #17357"
  en:
    title: The runtime suspects an error on another device (507057)
    cause: It has come together with kernels that read out of range, on any rank, so it need not be a hardware or link fault.
    fix: No fix is confirmed. Give `ascend doctor` every rank's plog (~/ascend/log), to find the first device error. If there is none, check the links between the NPUs with hccn_tool, and the super-pod's set-up.
  zh:
    title: 运行时怀疑远端设备出错（507057）
    cause: 它曾与任一 rank 上的算子越界访问同时出现，因此不一定是硬件或链路故障。
    fix: 尚无确认的修复。请把所有 rank 的 plog（~/ascend/log）交给 `ascend doctor`，找出最早的设备错误。若没有，请用 hccn_tool 检查 NPU 之间的链路以及超节点配置。
- id: stream-sync-timeout
  timeout: true
  match: ["code:507046", "EE1002"]
  hints: ["stream sync timeout"]
  role: waiting
  asynchronous: true
  certainty: unresolved
  source: "Ascend/pytorch#62 Ascend/pytorch#48 !8017"
  explains: [silent-hang, worker-not-answering]
  en:
    title: The host timed out waiting for a stream (507046)
    cause: Work on the stream did not finish. A kernel may have stalled, or a collective may be waiting for a slow or stuck rank.
    fix: Find the slow or stuck rank. Raising ACL_DEVICE_SYNC_TIMEOUT did not help in the reports.
  zh:
    title: 主机等待 stream 同步超时（507046）
    cause: stream 上的任务没有完成。可能是算子卡住，也可能是集合通信在等待过慢或卡住的 rank。
    fix: 找出过慢或卡住的 rank。已知案例中调大 ACL_DEVICE_SYNC_TIMEOUT 没有效果。
- id: silent-hang
  match: ["RPC call to {call} timed out"]
  role: waiting
  certainty: unresolved
  source: "#3717 #3412 #9405 #11892"
  explains: [worker-not-answering, slow-step]
  en:
    title: "A worker hangs: it did not answer {call}, and reported no error"
    cause: The engine gave up on a worker that stopped answering. Stalled kernels, graph replay, AIV collectives and asynchronous scheduling have all done this.
    fix: &hang_fix Save the workers' stacks (`py-spy dump --pid PID`) and plog while it hangs. `ascend stress MODEL` reproduces a hang and names suspects, and `ascend bisect MODEL` finds the switch that stops it.
  zh:
    title: worker 卡死：没有响应 {call}，也没有报错
    cause: worker 不再响应，引擎等待超时。算子卡住、图回放、AIV 集合通信和异步调度都曾导致这种情况。
    fix: &hang_fix_zh 在卡住时保存 worker 的调用栈（`py-spy dump --pid PID`）和 plog。`ascend stress MODEL` 可复现并给出可疑算子，`ascend bisect MODEL` 可找出能消除故障的开关。
- id: worker-not-answering
  match: ["No available shared memory broadcast block"]
  at_least: 3
  role: waiting
  survivable: true
  certainty: unresolved
  source: "#3717 #16754 #12487"
  explains: [slow-step]
  en:
    title: A worker has not answered for minutes
    cause: The engine keeps waiting for a worker. A long compilation looks like this too, but it ends; a hang does not.
    fix: *hang_fix
  zh:
    title: worker 已数分钟没有响应
    cause: 引擎一直在等待某个 worker。长时间编译也会如此，但终会结束；卡死则不会。
    fix: *hang_fix_zh
- id: kernel-address-out-of-range
  match: ["address of the MTE instruction is out of range", "MTE accesses an invalid GM address"]
  role: vague
  asynchronous: true
  certainty: unresolved
  source: "#12461 #17357"
  en:
    title: A kernel read or wrote out of range (MTE)
    cause: It was given a bad index or address.
    fix: Look for "fault kernel_name" in plog, and upgrade vllm-ascend.
  zh:
    title: 算子越界读写（MTE）
    cause: 算子得到了错误的索引或地址。
    fix: 在 plog 中查找 “fault kernel_name”，并升级 vllm-ascend。
- id: operator-failed
  match: ["call {operator:aclnn[A-Za-z0-9_]+} failed, error code is {code:[1-9]61[0-9]+}", "call {operator:aclnn[A-Za-z0-9_]+} failed"]
  role: vague
  certainty: unresolved
  source: torch-npu's operator calls
  details: ["error code is {refused:[15]61002}", "error code is {missing:561(?:000|003|103|112)|361001}", "call aclnn{own:MoeGatingTopK|MoeInitRoutingCustom|AddRmsNormBias|CausalConv1d|Compressor|HcP|ChunkFwd|ChunkGated|[A-Za-z]*LightningIndexer|[A-Za-z]*Sparse(?:Flash|Attn)|DispatchFFN|GroupedMatmulSwigluQuant|ScatterNdUpdateV2|ApplyTopKTopPCustom|TransposeKvCache}"]
  explains: [cann-message]
  en:
    title: "The operator {operator} failed[[ ({code})]]"
    cause: "[[{missing} most often means that no kernel was found for this chip. ]][[{refused} means that a dtype or a shape failed its check. ]]Either the installed CANN or its ops package is not the one for this release and chip, or the operator does not take this model's dtype or sizes."
    fix: "[[vllm-ascend builds its own {own} kernels, so after a source install rebuild them for this chip and CANN. ]]Install the release's CANN with the ops (kernels) package for this chip, or use its image. Use the release, dtype and parallel sizes of the model's tutorial (float16 on a 310P). The line with an E-code, here or in ~/ascend/log/debug/plog, says more, and `ascend ops` shows whether the operator has a fallback."
  zh:
    title: "算子 {operator} 调用失败[[（{code}）]]"
    cause: "[[{missing} 多表示找不到本芯片的算子实现。]][[{refused} 表示数据类型或形状未通过检查。]]可能是已安装的 CANN 或其 ops 包与该版本、该芯片不配套，也可能是算子不支持该模型的数据类型或尺寸。"
    fix: "[[{own} 是 vllm-ascend 的自定义算子，源码安装时须针对本芯片和当前 CANN 重新编译。]]安装配套的 CANN 及对应本芯片的 ops（kernels）包，或使用官方镜像。使用模型教程中的版本、数据类型和并行规模（310P 上为 float16）。此处或 ~/ascend/log/debug/plog 中带 E 编号的行有更多信息，`ascend ops` 可显示该算子是否有回退实现。"
- id: cann-message
  match: ['{code:E[A-Z0-9]\d\d\d\d}: [PID', '[PID: ...({code:E[A-Z0-9]\d\d\d\d}):']
  role: vague
  certainty: unresolved
  source: CANN's error message
  en:
    title: CANN reports {code}, in a message that ascend does not know
    cause: The evidence holds CANN's own words. Most such errors come from a CANN or driver that does not match the release, or from an operator that does not take this model's dtype or sizes.
    fix: Use the release's image for this chip, with its driver, and the model's tutorial. Read the first error in ~/ascend/log/debug/plog, or give that folder to `ascend doctor`.
  zh:
    title: CANN 报告 {code}，ascend 不认识这条报错
    cause: 证据中是 CANN 的原文。这类错误多因 CANN 或驱动与版本不配套，或算子不支持该模型的数据类型或尺寸。
    fix: 使用对应本芯片的官方镜像及配套驱动，并对照模型教程。查看 ~/ascend/log/debug/plog 中的第一条错误，或把该目录交给 `ascend doctor`。
- id: asynchronous-error
  match: ["fault kernel_name={operator:[A-Za-z0-9_]+}", "current working operator name is {operator}", "current working operator name is", "current copy params are", "fault kernel_name="]
  role: vague
  asynchronous: true
  certainty: unresolved
  source: "!8017"
  en:
    title: "An operator failed on the device[[, at {operator}]]"
    cause: The first error is not in this text.
    fix: Give `ascend doctor` the whole log and ~/ascend/log, or rerun with --enforce-eager and ASCEND_LAUNCH_BLOCKING=1. A newer vllm-ascend, with its own CANN, may have the fix.
  zh:
    title: "设备上有算子失败[[（{operator}）]]"
    cause: 最早的错误不在这段文本中。
    fix: 请把完整日志和 ~/ascend/log 交给 `ascend doctor`，或加上 --enforce-eager 和 ASCEND_LAUNCH_BLOCKING=1 重跑。较新的 vllm-ascend 及其配套的 CANN 可能已修复。
