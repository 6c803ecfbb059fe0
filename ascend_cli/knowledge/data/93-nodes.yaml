# The wording of the checks before a start on several nodes.
version: 1
phrases:
  check_model_files: [the model's files, 模型文件]
  check_npu_network: [the NPUs' network ports, NPU 网口]
  model_not_on: ["The model is not on {name} yet. The other nodes may time out while it is downloaded.", "{name} 上还没有该模型。下载期间其他节点可能超时。"]
advice:
- id: nodes-differ-flag
  certainty: verified
  source: &nodes the nodes' own results
  en: {title: "The nodes differ in {name}: {values}", cause: "Ranks that are set up differently call different collectives, and then hang. A dash means that it is not given.", fix: "Give it alike on every node of one engine."}
  zh: {title: "各节点的 {name} 不一致：{values}", cause: "配置不同的 rank 会调用不同的集合通信，进而卡死。“-” 表示未指定。", fix: "请在同一引擎的所有节点上指定相同的值。"}
- id: nodes-differ-model
  certainty: verified
  source: *nodes
  en: {title: "The nodes differ in the model's files: {name}", cause: "A copy was cut short, or is of another revision. A dash means that the file is absent.", fix: "Copy these files again to the nodes that are named first."}
  zh: {title: "各节点的模型文件不一致：{name}", cause: "某份拷贝不完整，或属于其他版本。“-” 表示没有该文件。", fix: "请把这些文件重新拷贝到列在最前面的节点。"}
- id: nodes-use-loopback
  certainty: verified
  source: *nodes
  en: {title: "Nodes on different hosts use a loopback address", cause: "No other host can reach it, so the ranks would wait for each other until they time out.", fix: "Use the address and the interface by which the nodes reach each other."}
  zh: {title: "位于不同主机的节点使用了回环地址", cause: "其他主机无法访问该地址，各 rank 会互相等待直至超时。", fix: "请改用节点之间互通的地址和网卡。"}
- id: kv-address-is-local
  certainty: verified
  source: vLLM's get_ip, and vllm-ascend's mooncake_connector.py
  en: {title: "A prefill engine would announce an address that other hosts cannot reach", cause: "Decode fetches the KV from the address in VLLM_HOST_IP. Without it, vLLM takes that of the default route, or else 0.0.0.0. Every transfer would stall.", fix: "Set VLLM_HOST_IP to an address of that node, in its script or with --for 'ROLE --env VLLM_HOST_IP=ADDRESS'."}
  zh: {title: "prefill 引擎将通告一个其他主机无法访问的地址", cause: "decode 从 VLLM_HOST_IP 指定的地址拉取 KV。未设置时，vLLM 使用默认路由的地址，没有默认路由则使用 0.0.0.0。所有传输都会停滞。", fix: "请在该节点的脚本中，或用 --for 'ROLE --env VLLM_HOST_IP=ADDRESS'，把 VLLM_HOST_IP 设为该节点的地址。"}
- id: node-name-is-loopback
  severity: warning
  certainty: stated
  source: torch's gloo backend
  en: {title: "A node's name resolves to no address that the others can reach", cause: "Without GLOO_SOCKET_IFNAME, gloo listens on the address of the host's name.", fix: "Set GLOO_SOCKET_IFNAME on each node to the interface that leads to the others."}
  zh: {title: "节点的主机名没有解析到其他节点可访问的地址", cause: "未设置 GLOO_SOCKET_IFNAME 时，gloo 监听主机名对应的地址。", fix: "请在每个节点上把 GLOO_SOCKET_IFNAME 设为通往其他节点的网卡。"}
- id: nodes-share-ranks
  certainty: verified
  source: *nodes
  en: {title: "Several nodes have {name}", cause: "They would run the same ranks, and the engine would wait for the missing ones.", fix: "Give each node its own value."}
  zh: {title: "多个节点都是 {name}", cause: "它们会运行相同的 rank，引擎将一直等待缺少的 rank。", fix: "请为每个节点指定各自的值。"}
- id: nodes-miss-first
  severity: warning
  certainty: verified
  source: *nodes
  en: {title: "The nodes meet at an address that {name} does not have", cause: "The first node listens there, and the others connect to it. Another address works only if something forwards it.", fix: "Give every node the same address of {name}."}
  zh: {title: "节点汇合的地址不属于 {name}", cause: "第一个节点在该地址监听，其他节点连接它。只有配置了转发，其他地址才可用。", fix: "请在所有节点上使用 {name} 的同一个地址。"}
- id: node-lacks-interface
  certainty: verified
  source: *nodes
  en: {title: "A node lacks the network interface that its variables name", cause: "It is absent, down or without an address. Names differ between hosts, and in a container without the host's network.", fix: "Name one of the interfaces that are listed for that node."}
  zh: {title: "节点上没有环境变量所指定的网卡", cause: "该网卡不存在、未启用或没有地址。不同主机的网卡名可能不同，未使用主机网络的容器中也不同。", fix: "请改用该节点所列的网卡之一。"}
- id: node-lacks-address
  certainty: verified
  source: *nodes
  en: {title: "A node lacks the address that its variables name", cause: "It must be the node's own address, and was probably copied with a script.", fix: "Use one of the addresses that are listed for that node."}
  zh: {title: "环境变量所指定的地址不属于该节点", cause: "它应是节点自己的地址，很可能是随脚本复制过去的。", fix: "请改用该节点所列的地址之一。"}
- id: node-port-busy
  certainty: verified
  source: *nodes
  en: {title: "A port that the engine needs is in use", cause: "An engine of an earlier start may still be running.", fix: "End the process that `ss -ltnp` shows for the port, or choose another port."}
  zh: {title: "引擎需要的端口已被占用", cause: "之前启动的引擎可能仍在运行。", fix: "请结束 `ss -ltnp` 显示的占用该端口的进程，或换一个端口。"}
- id: nodes-share-port
  certainty: verified
  source: *nodes
  en: {title: "Nodes on one host would listen on the same port", cause: "Only one of them can have it.", fix: "Give each its own port. Each worker takes one, from kv_port upwards."}
  zh: {title: "同一主机上的多个节点将监听同一端口", cause: "一个端口只能由其中一个使用。", fix: "请为每个节点指定各自的端口。每个 worker 从 kv_port 起各占一个。"}
- id: nodes-share-chip
  certainty: verified
  source: *nodes
  en: {title: "Nodes on one host would use the same chip", cause: "Each takes the first chips that it sees, and most of their memory.", fix: "Give each its own chips with ASCEND_RT_VISIBLE_DEVICES."}
  zh: {title: "同一主机上的多个节点将使用同一芯片", cause: "每个节点都会使用它看到的前几个芯片，并占用其大部分内存。", fix: "请用 ASCEND_RT_VISIBLE_DEVICES 为每个节点分配各自的芯片。"}
- id: npu-link-down
  certainty: stated
  source: "@install"
  en: {title: "An NPU's network link is down", cause: "HCCL reaches other nodes through the NPUs' own ports. A3 nodes of one super pod, and replicas that share no experts, can do without.", fix: "Check the cable, the switch's port, and `hccn_tool -i N -optical -g`."}
  zh: {title: "NPU 网口的链路未连通", cause: "HCCL 通过 NPU 自己的网口访问其他节点。同一超节点内的 A3 节点，以及不共享专家的副本，可以不用它。", fix: "请检查线缆、交换机端口和 `hccn_tool -i N -optical -g`。"}
- id: npu-without-address
  severity: warning
  certainty: stated
  source: "@install"
  en: {title: "An NPU's network port has no IPv4 address", cause: "HCCL cannot reach other nodes from it, unless all ports use IPv6, or the nodes are one A3 super pod.", fix: "Have the administrator set it with hccn_tool, and mount /etc/hccn.conf into the container."}
  zh: {title: "NPU 网口没有 IPv4 地址", cause: "HCCL 无法从该网口访问其他节点，除非所有网口都使用 IPv6，或各节点同属一个 A3 超节点。", fix: "请管理员用 hccn_tool 配置地址，并把 /etc/hccn.conf 挂载到容器。"}
- id: npu-network-unhealthy
  severity: warning
  certainty: stated
  source: "@install"
  en: {title: "An NPU's link is up, but its network probe fails", cause: "The port gets no answer from the address that `hccn_tool -i N -netdetect -g` shows.", fix: "Check that address and `-gateway -g`, and try `hccn_tool -i N -ping -g address IP` with another node's NPU."}
  zh: {title: "NPU 链路已连通，但网络检测失败", cause: "该网口收不到 `hccn_tool -i N -netdetect -g` 所示地址的应答。", fix: "请检查该地址和 `-gateway -g`，并用 `hccn_tool -i N -ping -g address IP` 测试其他节点的 NPU。"}
- id: npu-tls-differs
  certainty: stated
  source: HCCL's troubleshooting guide
  en: {title: "The NPUs differ in their TLS setting", cause: "HCCL refuses a group whose ranks differ in it (EI0016), or on older drivers times out while connecting.", fix: "Have the administrator set it alike on all NPUs: `hccn_tool -i N -tls -s enable 1`, or 0."}
  zh: {title: "各 NPU 的 TLS 开关不一致", cause: "HCCL 会拒绝 TLS 开关不一致的通信域（EI0016），较旧的驱动上则表现为建链超时。", fix: "请管理员把所有 NPU 设为一致：`hccn_tool -i N -tls -s enable 1`（或 0）。"}
- id: npus-share-address
  severity: warning
  certainty: verified
  source: *nodes
  en: {title: "Several NPUs have the same address", cause: "HCCL tells the NPUs apart by it. /etc/hccn.conf was probably copied between nodes.", fix: "Have the administrator give each port its own address with hccn_tool."}
  zh: {title: "多个 NPU 的地址相同", cause: "HCCL 用该地址区分 NPU。很可能是在节点之间复制了 /etc/hccn.conf。", fix: "请管理员用 hccn_tool 为每个网口配置各自的地址。"}
