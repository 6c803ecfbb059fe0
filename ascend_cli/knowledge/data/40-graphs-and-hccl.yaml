# Log signatures: graph capture, and HCCL.
version: 1
signatures:
- id: out-of-streams-old-driver
  match: ["Alloc sq cq fail", "alloc sq cq fail"]
  source: "#8393 #9564 !10555"
  explains: [out-of-streams, resource-exhausted, allocation-failed]
  en:
    title: Graph capture ran out of streams on an old driver (Alloc sq cq fail, 207005)
    cause: Each captured size takes streams, and a driver (HDK) before 25.5.1 has about 2000. CANN may print "Failed to apply for memory", but this is neither memory nor disk.
    fix: Upgrade the HDK to 25.5.1 or later, capture fewer sizes (--cudagraph-capture-sizes), or use FULL_DECODE_ONLY.
  zh:
    title: 旧驱动上图捕获耗尽了 stream（Alloc sq cq fail，207005）
    cause: 每个捕获尺寸都要占用 stream，而 25.5.1 之前的驱动（HDK）只有约 2000 条。CANN 可能提示 “Failed to apply for memory”，但与内存和磁盘无关。
    fix: 将 HDK 升级到 25.5.1 或更新版本，减少捕获尺寸（--cudagraph-capture-sizes），或使用 FULL_DECODE_ONLY。
- id: out-of-streams
  match: ["code:207008", "EL0009", "Stream resources are insufficient", "The stream resources are insufficient"]
  change: {graph_modes: {piecewise: full_decode_only, full_and_piecewise: full_decode_only, full: full_decode_only}}
  source: "@faq #9691 #3869"
  explains: [resource-exhausted]
  en:
    title: Graph capture ran out of device streams (207008)
    cause: In PIECEWISE mode, every layer takes a stream for every capture size.
    fix: Capture fewer sizes (--cudagraph-capture-sizes), use FULL_DECODE_ONLY, or upgrade the HDK and CANN.
  zh:
    title: 图捕获耗尽了设备 stream（207008）
    cause: PIECEWISE 模式下，每一层的每个捕获尺寸都要占用一条 stream。
    fix: 减少捕获尺寸（--cudagraph-capture-sizes），使用 FULL_DECODE_ONLY，或升级 HDK 和 CANN。
- id: resource-exhausted
  match: ["code:207005"]
  hints: ["resource alloc fail"]
  certainty: inferred
  change: {graph_modes: {piecewise: full_decode_only, full_and_piecewise: full_decode_only, full: full_decode_only}}
  source: "#8393 #9596 #12998"
  explains: [allocation-failed]
  en:
    title: The device ran out of a resource, probably streams (207005)
    cause: It is printed as "Failed to apply for memory", but in the reports it was neither memory nor disk. Graph capture used up the streams of a driver (HDK) before 25.5.1.
    fix: Upgrade the HDK to 25.5.1 or later, capture fewer sizes (--cudagraph-capture-sizes), or use FULL_DECODE_ONLY.
  zh:
    title: 设备资源耗尽，很可能是 stream（207005）
    cause: 虽然提示 “Failed to apply for memory”，但已知案例都与内存和磁盘无关，而是图捕获用完了 25.5.1 之前驱动（HDK）的 stream。
    fix: 将 HDK 升级到 25.5.1 或更新版本，减少捕获尺寸（--cudagraph-capture-sizes），或使用 FULL_DECODE_ONLY。
- id: sync-during-capture
  match: ["code:107027", "Not allow to synchronize captured-stream"]
  change: {flags: {enforce-eager: true}}
  source: "!14566 !10309 vllm-project/vllm-omni#4519"
  explains: [copy-during-capture, capture-copy-logged, aicore-timeout, unjoined-stream]
  en:
    title: The host waited for the device during graph capture (107027)
    cause: A graph cannot record a wait. With ASCEND_LAUNCH_BLOCKING=1 every operator waits. Otherwise code inside the captured region reads a device value on the host, as .item(), .cpu() and `if tensor` do.
    fix: Unset ASCEND_LAUNCH_BLOCKING if it is set. Otherwise run with --enforce-eager, or take that call out of the captured region; the traceback shows it.
  zh:
    title: 图捕获期间主机同步等待设备（107027）
    cause: 同步等待无法录入图中。设置 ASCEND_LAUNCH_BLOCKING=1 时每个算子都会等待；否则是捕获范围内的代码在主机侧读取了设备上的值（如 .item()、.cpu()、`if tensor`）。
    fix: 若设置了 ASCEND_LAUNCH_BLOCKING，请取消；否则使用 --enforce-eager，或把该调用移出捕获范围；调用栈中可以看到它。
- id: copy-during-capture
  match: ["code:107030", "the current capture mode does not support this operation"]
  near: ["Traceback (most recent call last)", "NPU function error", "RuntimeError", "code:507014"]
  change: {flags: {enforce-eager: true}}
  source: "!14566 !10309"
  explains: [capture-copy-logged, aicore-timeout, unjoined-stream]
  en:
    title: A blocking copy was made during graph capture (107030)
    cause: Code inside the captured region copies between host and device and waits for it, as .cpu() and torch.tensor(list, device="npu") do.
    fix: Run with --enforce-eager, or take that call out of the captured region; the traceback shows it.
  zh:
    title: 图捕获期间发生了同步拷贝（107030）
    cause: 捕获范围内的代码在主机与设备之间做了同步拷贝，如 .cpu() 或 torch.tensor(list, device="npu")。
    fix: 使用 --enforce-eager，或把该调用移出捕获范围；调用栈中可以看到它。
- id: capture-copy-logged
  match: ["code:107030", "the current capture mode does not support this operation"]
  severity: warning
  source: "@notes"
  en:
    title: CANN logged a copy during graph capture (107030), and nothing was raised
    cause: On its own in plog, this can be harmless.
    fix: Ignore it if the server answers correctly; otherwise run with --enforce-eager.
  zh:
    title: CANN 记录了图捕获期间的拷贝（107030），但没有抛出异常
    cause: 如果只在 plog 中单独出现，可能无害。
    fix: 服务正常时可以忽略；否则使用 --enforce-eager。
- id: unjoined-stream
  match: ["code:107025"]
  certainty: inferred
  role: vague
  suspects: [multistream]
  source: "!10251"
  en:
    title: A side stream was not joined when graph capture ended (107025)
    cause: A feature forked a stream inside the captured region and did not wait for it. Seen with the prefetch offloader and with multistream_overlap_shared_expert. Any other error that breaks off the capture can leave this code too.
    fix: Upgrade vllm-ascend, turn that feature off, or run with --enforce-eager.
  zh:
    title: 图捕获结束时有子 stream 未汇合（107025）
    cause: 某个功能在捕获范围内分出了 stream 却没有等待它。已知的有预取卸载和 multistream_overlap_shared_expert。其他中断捕获的错误也可能留下该错误码。
    fix: 升级 vllm-ascend，关闭该功能，或使用 --enforce-eager。
- id: blocking-with-graph
  match: ["is incompatible with ASCEND_LAUNCH_BLOCKING=1"]
  certainty: verified
  change: {flags: {enforce-eager: true}}
  source: "!3574"
  en:
    title: ASCEND_LAUNCH_BLOCKING=1 cannot be used with graphs
    cause: torch_npu's errors suggest this variable for debugging, but vllm-ascend refuses it unless graph mode is off.
    fix: Add --enforce-eager, or `unset ASCEND_LAUNCH_BLOCKING`.
  zh:
    title: ASCEND_LAUNCH_BLOCKING=1 不能与图模式同时使用
    cause: torch_npu 的报错建议用该变量调试，但 vllm-ascend 只在关闭图模式时才允许。
    fix: 加上 --enforce-eager，或执行 `unset ASCEND_LAUNCH_BLOCKING`。
- id: task-queue-with-graph
  match: ["Do not support TASK_QUEUE_ENABLE"]
  certainty: verified
  change: {env: {TASK_QUEUE_ENABLE: 1}}
  source: "verl-project/verl!6562"
  en:
    title: TASK_QUEUE_ENABLE=2 cannot be used during graph capture
    cause: It is a setting for training, often inherited from an image or a script.
    fix: "`export TASK_QUEUE_ENABLE=1` (or 0)."
  zh:
    title: 图捕获期间不能使用 TASK_QUEUE_ENABLE=2
    cause: 这是训练用的设置，常常继承自镜像或脚本。
    fix: "`export TASK_QUEUE_ENABLE=1`（或 0）。"
- id: aclop-during-capture
  match: ["Cannot run aclop operators during NPU graph capture"]
  hints: [npuStreamCaptureStatusActive]
  change: {flags: {enforce-eager: true}}
  source: torch-npu's own check
  en:
    title: An operator that is compiled at run time (aclop) was reached during graph capture
    cause: Only prebuilt (aclnn) kernels can be captured.
    fix: Run with --enforce-eager, or use a CANN that has a prebuilt kernel for the operator that the message names.
  zh:
    title: 图捕获期间调用了在线编译（aclop）算子
    cause: 只有预编译（aclnn）算子可以被捕获。
    fix: 使用 --enforce-eager，或换用带有该算子预编译版本的 CANN。
- id: hccl-buffer-too-small
  match: ["HCCL_BUFFSIZE{group:[A-Z_]*} is too SMALL...NEEDED_HCCL_BUFFSIZE...= {needed:[0-9]+ ?MB}", "HCCL_BUFFSIZE{group:[A-Z_]*} is too SMALL"]
  certainty: verified
  source: "!5287"
  en:
    title: "HCCL_BUFFSIZE is too small for MoE dispatch[[: it needs {needed}]]"
    cause: The default of 200 MB cannot hold a batch's tokens for all experts (561002).
    fix: "`export HCCL_BUFFSIZE=1024`, or more if the message asks for more."
  zh:
    title: "HCCL_BUFFSIZE 对 MoE 分发来说太小[[：需要 {needed}]]"
    cause: 默认的 200 MB 放不下一个 batch 发往所有专家的 token（561002）。
    fix: "`export HCCL_BUFFSIZE=1024`；若报错要求更大则按报错设置。"
- id: hccl-link-down
  match: ["The network port is down"]
  hints: ["EJ0002"]
  certainty: unresolved
  source: "#1815"
  explains: [hccl-port-in-use, hccl-transport-failed, kv-engine-not-started]
  en:
    title: An NPU's network port is down (EJ0002)
    cause: The RoCE link of a card is not up. A line about port 16666 in plog is misleading here.
    fix: No fix is confirmed. On every node, check `hccn_tool -i N -link -g` and `hccn_tool -i N -net_health -g`, then the cables and the switch.
  zh:
    title: NPU 的网口处于 down 状态（EJ0002）
    cause: 某张卡的 RoCE 链路未连通。此时 plog 中关于 16666 端口的提示具有误导性。
    fix: 尚无确认的修复。请在每个节点上检查 `hccn_tool -i N -link -g` 和 `hccn_tool -i N -net_health -g`，再检查线缆和交换机。
- id: hccp-stale
  match: ["EJ0001", "Failed to initialize the HCCP process"]
  certainty: inferred
  source: "verl-project/verl!332 hiyouga/LlamaFactory#3839"
  explains: [device-open-failed]
  en:
    title: The device's communication process (HCCP) did not start (EJ0001)
    cause: By the message's own account, an earlier job is still running on the device.
    fix: Stop the leftover workers (`ascend soc` lists them), wait 10 seconds, and start again.
  zh:
    title: 设备通信进程（HCCP）启动失败（EJ0001）
    cause: 按报错的说法，上一个任务仍在设备上运行。
    fix: 停止残留的 worker（`ascend soc` 可列出），等待 10 秒后重试。
- id: hccl-port-in-use
  match: ["EJ0003", "EI0019", "EI0020", "Failed to bind the IP port"]
  certainty: inferred
  source: "InternLM/lmdeploy!4722 #405 #1253"
  explains: [hccl-transport-failed, http-port-in-use]
  en:
    title: HCCL's port is already in use
    cause: Port 60000 on the host, or 16666 on the device, is taken. Probably two instances or process groups share the same devices.
    fix: Give each instance its own cards with ASCEND_RT_VISIBLE_DEVICES, and stop leftover workers. A separate HCCL_IF_BASE_PORT for each was proposed too. Processes that must share a card need HCCL_NPU_SOCKET_PORT_RANGE.
  zh:
    title: HCCL 的端口已被占用
    cause: 主机的 60000 端口或设备的 16666 端口被占用，很可能是两个实例或通信组使用了同一批设备。
    fix: 用 ASCEND_RT_VISIBLE_DEVICES 给每个实例分配各自的卡，并停止残留的 worker。也有人建议为每个实例设置不同的 HCCL_IF_BASE_PORT。必须共用一张卡的进程需要设置 HCCL_NPU_SOCKET_PORT_RANGE。
- id: hccl-resource-failed
  match: ["EI0007", "Failed to allocate resource[qp]"]
  certainty: unresolved
  source: "#5993 #5947 #2754"
  explains: [hccl-transport-failed, allocation-failed]
  en:
    title: HCCL could not allocate a resource, such as an RDMA queue pair (EI0007)
    cause: Seen with MoE dispatch across two A2 nodes. The message speaks of memory, but the resource that it names in brackets is what ran out.
    fix: No fix is confirmed. Try without expert parallelism, and check the driver version and RoCE set-up on every node.
  zh:
    title: HCCL 申请资源（如 RDMA 队列对）失败（EI0007）
    cause: 见于两台 A2 之间的 MoE 分发。报错虽然提到内存，但耗尽的是方括号中的资源。
    fix: 尚无确认的修复。请尝试关闭专家并行，并检查各节点的驱动版本和 RoCE 配置。
- id: hccl-connect-timeout
  timeout: true
  match: ["EI0006", "Getting socket times out"]
  role: waiting
  certainty: unresolved
  source: "#9447 #486 vllm-project/afd-plugin#229"
  explains: [hccl-transport-failed]
  en:
    title: HCCL timed out connecting to a peer (EI0006)
    cause: Another rank did not join within the connect timeout, 120 s by default. It may be dead or slow, or the network or TLS settings may differ between nodes.
    fix: Read the other ranks' logs first. Then check the NPU network and `hccn_tool -i N -tls -g` on every node. HCCL_CONNECT_TIMEOUT=900 appeared to help once.
  zh:
    title: HCCL 与对端建链超时（EI0006）
    cause: 另一个 rank 没有在建链超时（默认 120 秒）内加入。它可能已退出或过慢，也可能是节点间网络或 TLS 配置不一致。
    fix: 先查看其他 rank 的日志，再在每个节点上检查 NPU 网络和 `hccn_tool -i N -tls -g`。有一例设置 HCCL_CONNECT_TIMEOUT=900 后似乎有效。
- id: hccl-notify-timeout
  timeout: true
  match: ["EI0002", "code:507048", "stuck notify"]
  role: waiting
  asynchronous: true
  certainty: unresolved
  source: "InternLM/lmdeploy#3354 #1443 #3413"
  explains: [stream-sync-timeout, silent-hang, worker-not-answering]
  en:
    title: A collective timed out waiting for another rank (EI0002, 507048)
    cause: This rank waited for the whole execution timeout, so another rank was stuck long before.
    fix: No fix is confirmed. "Cluster Exception Location" in the message names the stuck device; read that rank's log and plog. Between nodes, check HCCL_IF_IP, HCCL_SOCKET_IFNAME and the NPU network with hccn_tool.
  zh:
    title: 集合通信等待其他 rank 超时（EI0002，507048）
    cause: 本 rank 等满了整个执行超时，说明另一个 rank 早已卡住。
    fix: 尚无确认的修复。报错中的 “Cluster Exception Location” 指出了卡住的设备，请查看该 rank 的日志和 plog。跨节点时请检查 HCCL_IF_IP、HCCL_SOCKET_IFNAME，并用 hccn_tool 检查 NPU 网络。
- id: hccl-transport-failed
  match: ["EI0009", "Transport init error"]
  role: waiting
  certainty: unresolved
  suspects: [aiv]
  source: "#3162"
  en:
    title: HCCL could not create a link between two ranks (transport init error, EI0009)
    cause: Setting up the transport failed. The message names both ranks and their addresses.
    fix: No fix is confirmed. Read the remote rank's log, and test that pair with `hccn_tool -i N -ping -g address IP`.
  zh:
    title: HCCL 无法在两个 rank 之间建立链路（transport init error，EI0009）
    cause: 传输层初始化失败，报错中给出了两端的 rank 和地址。
    fix: 尚无确认的修复。请查看对端 rank 的日志，并用 `hccn_tool -i N -ping -g address IP` 测试这两张卡。
