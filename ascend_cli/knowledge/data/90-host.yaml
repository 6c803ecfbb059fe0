# The wording of findings about chips, the driver and the container.
version: 1
advice:
- id: no-npu
  certainty: verified
  source: "@install"
  en:
    title: This host has no Ascend NPU
    cause: npu-smi, the device nodes and the PCI bus show none.
    fix: Run `ascend doctor` where the NPUs are, or give it a log. `ascend serve --virtual 310p3` runs without one.
  zh:
    title: 本机没有 Ascend NPU
    cause: npu-smi、设备节点和 PCI 总线上都没有发现 NPU。
    fix: 请在有 NPU 的机器上运行 `ascend doctor`，或给它一份日志。没有 NPU 时可用 `ascend serve --virtual 310p3`。
- id: npu-smi-hangs
  certainty: inferred
  source: npu-smi
  en:
    title: npu-smi does not answer
    cause: The driver is stuck, or waits for a chip that is.
    fix: Stop the processes that use the NPUs, and read `dmesg` on the host. If it stays so, reboot the host. ASCEND_CLI_PROBE_TIMEOUT=60 waits longer.
  zh:
    title: npu-smi 没有响应
    cause: 驱动卡住，或在等待某个卡住的芯片。
    fix: 停止使用 NPU 的进程，并在宿主机上查看 `dmesg`。若仍无响应请重启主机。设置 ASCEND_CLI_PROBE_TIMEOUT=60 可延长等待。
- id: npu-smi-failed
  certainty: unresolved
  source: npu-smi
  en: {title: npu-smi lists no chip, cause: "The driver is not working, or this container cannot reach it.", fix: "Run `npu-smi info` and read `dmesg` on the host itself."}
  zh: {title: npu-smi 没有列出芯片, cause: "驱动工作不正常，或容器无法访问驱动。", fix: "请在宿主机上运行 `npu-smi info` 并查看 `dmesg`。"}
- id: chip-unsupported
  source: "@faq"
  explains: [unsupported-soc, bfloat16-unsupported, kernels-for-another-soc, operator-has-no-binary, kernel-config-missing, operator-failed, unknown-failure]
  en:
    title: vllm-ascend does not support this chip ({name})
    cause: It does not run on the 310, the 310B or the first-generation 910. A 910B with no digit after it is of the first generation, not an A2.
    fix: Use a 310P, A2 (910B1 to 910B4), A3 or A5.
  zh:
    title: vllm-ascend 不支持该芯片（{name}）
    cause: 它不支持 310、310B 和第一代 910。后面不带数字的 910B 属于第一代，不是 A2。
    fix: 请使用 310P、A2（910B1 至 910B4）、A3 或 A5。
- id: chip-not-known
  severity: warning
  source: npu-smi
  en: {title: "ascend does not know the chip {name}", cause: "It may be newer than this ascend, so the checks for a family were left out.", fix: "Upgrade ascend."}
  zh: {title: "ascend 不认识芯片 {name}", cause: "它可能比当前的 ascend 更新，因此跳过了与芯片系列有关的检查。", fix: "请升级 ascend。"}
- id: visible-devices-wrong
  source: CANN's reference of environment variables
  en: {title: "ASCEND_RT_VISIBLE_DEVICES names a device that is not here; visible chips: {count}", cause: "Devices count from 0 among those that this container has, whatever ids npu-smi shows.", fix: "Correct the variable, or unset it."}
  zh: {title: "ASCEND_RT_VISIBLE_DEVICES 指定了不存在的设备；可见芯片数：{count}", cause: "设备在容器拥有的芯片中从 0 开始编号，与 npu-smi 显示的 ID 无关。", fix: "请修正或取消该变量。"}
- id: visible-devices-order
  severity: warning
  source: https://github.com/agentscope-ai/Trinity-RFT/pull/618
  en: {title: "ASCEND_RT_VISIBLE_DEVICES is not in rising order", cause: "CANN is reported to show no device then.", fix: "Set it to {rising}."}
  zh: {title: "ASCEND_RT_VISIBLE_DEVICES 未按升序排列", cause: "据报告，此时 CANN 不会显示任何设备。", fix: "请将其设为 {rising}。"}
- id: visible-devices-of-host
  severity: warning
  source: https://github.com/vllm-project/vllm-ascend/pull/16256
  en: {title: "ASCEND_RT_VISIBLE_DEVICES holds the host's ids", cause: "In a container CANN counts its devices from 0, whatever ids npu-smi shows.", fix: "Set it to {own}."}
  zh: {title: "ASCEND_RT_VISIBLE_DEVICES 使用了宿主机的设备 ID", cause: "在容器中，CANN 从 0 开始为设备编号，与 npu-smi 显示的 ID 无关。", fix: "请将其设为 {own}。"}
- id: chip-health
  source: npu-smi
  explains: [device-memory-fault, device-open-failed]
  en:
    title: "Chips that are not healthy: {count} ({health})"
    cause: The driver has a fault on record for them.
    fix: "`npu-smi info -t health -i {npu} -c {chip}` gives its code. Until it is cleared, leave them out with ASCEND_RT_VISIBLE_DEVICES."
  zh:
    title: 有 {count} 个芯片状态异常（{health}）
    cause: 驱动记录了这些芯片的故障。
    fix: "`npu-smi info -t health -i {npu} -c {chip}` 可显示故障码。排除故障前，请用 ASCEND_RT_VISIBLE_DEVICES 避开它们。"
- id: memory-held
  severity: warning
  source: npu-smi
  en: {title: "Chips whose memory other processes hold: {count}", cause: "A new server would find too little free there. Workers left from an earlier one also make HCCL fail.", fix: "Stop those that should not be running, or choose other chips with ASCEND_RT_VISIBLE_DEVICES."}
  zh: {title: "有 {count} 个芯片的显存被其他进程占用", cause: "新服务在这些芯片上会显存不足。旧服务残留的 worker 还会导致 HCCL 失败。", fix: "停止不该运行的进程，或用 ASCEND_RT_VISIBLE_DEVICES 选择其他芯片。"}
- id: memory-held-elsewhere
  severity: warning
  certainty: inferred
  source: npu-smi
  en: {title: "Chips with memory in use and no process listed: {count}", cause: "The holder is in another container, where npu-smi cannot see it, or has not finished exiting.", fix: "Run `npu-smi info` on the host to find it."}
  zh: {title: "有 {count} 个芯片显存被占用，但没有列出进程", cause: "占用者在另一个容器中（npu-smi 看不到），或尚未完全退出。", fix: "请在宿主机上运行 `npu-smi info` 查找。"}
- id: device-nodes-not-mapped
  source: "@install"
  en: {title: "This container lacks {nodes}", cause: "A container sees only the device nodes that it was started with.", fix: &docker "Start it like this:\n{docker}"}
  zh: {title: "容器缺少 {nodes}", cause: "容器只能看到启动时映射的设备节点。", fix: &docker_zh "请这样启动：\n{docker}"}
- id: driver-not-loaded
  source: "@install"
  en: {title: "This host lacks {nodes}", cause: "The NPU driver is not loaded. An upgrade of the kernel often does this.", fix: "Install the driver again for the running kernel, and reboot. If this is a container after all, start it like this:\n{docker}"}
  zh: {title: "本机缺少 {nodes}", cause: "NPU 驱动没有加载，升级内核后常会如此。", fix: "请为当前内核重装驱动并重启。如果这其实是容器，请这样启动：\n{docker}"}
- id: half-a-card
  severity: warning
  source: "@install"
  en: {title: "This container has half of an A3 card: it lacks {nodes}", cause: "An A3 card has two chips, and a container needs both.", fix: *docker}
  zh: {title: "容器只拿到半张 A3 卡：缺少 {nodes}", cause: "一张 A3 卡有两个芯片，容器需要同时映射。", fix: *docker_zh}
- id: device-permissions
  certainty: verified
  source: the permissions of the device nodes
  en: {title: This user may not open the NPU's device nodes, cause: "They belong to group {group}, usually HwHiAiUser.", fix: "Run `sudo usermod -aG {group} $USER` and log in again, or give `docker run` the option `--group-add {group}`."}
  zh: {title: 当前用户无权打开 NPU 设备节点, cause: "它们属于组 {group}（通常是 HwHiAiUser）。", fix: "执行 `sudo usermod -aG {group} $USER` 后重新登录，或给 `docker run` 加上 `--group-add {group}`。"}
- id: driver-not-mounted
  source: "@install"
  en: {title: "This container lacks the driver's {files}", cause: "The driver belongs to the host, and its files must be mounted.", fix: *docker}
  zh: {title: "容器缺少驱动的 {files}", cause: "驱动属于宿主机，其文件必须挂载进来。", fix: *docker_zh}
- id: driver-missing
  source: "@install"
  en: {title: "The driver's {files} cannot be found", cause: "The driver (HDK) is not installed, or not in full.", fix: "Install the driver and firmware that are paired with your CANN."}
  zh: {title: "找不到驱动的 {files}", cause: "驱动（HDK）没有安装，或安装不完整。", fix: "请安装与 CANN 配套的驱动和固件。"}
- id: small-shared-memory
  severity: warning
  source: "@install"
  en: {title: "Shared memory (/dev/shm) is only {size} MB", cause: "vLLM's processes talk through it, and die with a bus error when it is full.", fix: "Give it 1 GB or more. In Kubernetes, mount an emptyDir with medium Memory there; with Docker:\n{docker}"}
  zh: {title: "共享内存（/dev/shm）只有 {size} MB", cause: "vLLM 的进程通过它通信，用满时会因 bus error 退出。", fix: "请给到 1 GB 以上。Kubernetes 中可挂载 medium 为 Memory 的 emptyDir；Docker 则这样启动：\n{docker}"}
- id: computation-right
  severity: info
  certainty: verified
  source: &test a float16 matrix product, compared with the CPU's
  en: {title: "A small computation is right on every visible chip ({count})"}
  zh: {title: "所有可见芯片（{count} 个）上的试算结果正确"}
- id: computation-wrong
  certainty: verified
  source: *test
  en: {title: "A small computation gives a wrong result on {devices}", cause: "The result is exact in float16, so the chip, or the ops package for it, is at fault.", fix: "If other chips are right, take this one out of service. If none is, install the ops package for this chip and CANN."}
  zh: {title: "{devices} 上的试算结果错误", cause: "该计算在 float16 下是精确的，因此问题出在芯片或其 ops 包。", fix: "若其他芯片正常，请将它下线；若全部出错，请安装对应本芯片和 CANN 的 ops 包。"}
- id: computation-hangs
  certainty: unresolved
  source: *test
  en: {title: "A small computation does not finish[[ on {device}]]", cause: "Importing torch_npu, opening the device or running a kernel stalled.", fix: "Stop other processes on the chip, and read ~/ascend/log/debug/plog and the host's `dmesg`. ASCEND_CLI_PROBE_TIMEOUT=60 waits longer."}
  zh: {title: "试算没有完成[[（{device}）]]", cause: "导入 torch_npu、打开设备或运行算子时卡住。", fix: "停止芯片上的其他进程，并查看 ~/ascend/log/debug/plog 和宿主机的 `dmesg`。设置 ASCEND_CLI_PROBE_TIMEOUT=60 可延长等待。"}
- id: computation-failed
  certainty: verified
  source: *test
  en: {title: "A small computation fails[[ on {device}]]", cause: "torch_npu cannot use the device, so no server can.", fix: "Mend the errors above first. Then run `python -c 'import torch, torch_npu; print(torch.ones(2).npu() + 1)'` for the whole message."}
  zh: {title: "试算失败[[（{device}）]]", cause: "torch_npu 无法使用设备，服务也就无法运行。", fix: "请先处理上面的错误，再运行 `python -c 'import torch, torch_npu; print(torch.ones(2).npu() + 1)'` 查看完整报错。"}
- id: torch-npu-sees-no-device
  certainty: inferred
  source: *test
  en: {title: torch_npu sees no device, cause: "The driver shows chips, but the runtime cannot open them. Another container may have them, or this user may lack access.", fix: "Map free cards, and check the permissions of /dev/davinci*."}
  zh: {title: torch_npu 看不到设备, cause: "驱动能看到芯片，但运行时无法打开。可能被其他容器占用，或当前用户没有权限。", fix: "请映射空闲的卡，并检查 /dev/davinci* 的权限。"}
- id: run-failed
  certainty: verified
  source: the run's result.json
  en: {title: "This run's verdict was {verdict}[[; suspects: {suspects}]]", cause: "`ascend[[ {command}]]` saw the failure[[ at {time}]].[[ The device stopped at {suspects}, which is not yet a proven cause.]]", fix: "Read report.html in the folder. `ascend bisect --from` with that folder finds the switch that stops it.[[ Next:\n{next}]]"}
  zh: {title: "本次运行的结论是 {verdict}[[；可疑算子：{suspects}]]", cause: "`ascend[[ {command}]]` [[于 {time} ]]观察到了故障。[[{suspects} 只是设备停下的位置，尚未证实是肇因。]]", fix: "请查看目录中的 report.html。对该目录运行 `ascend bisect --from` 可找出能消除故障的开关。[[下一步：\n{next}]]"}
- id: bisect-found-cure
  certainty: verified
  source: the run's result.json
  en: {title: "This bisect found a cure for the {signature}: {cure}", cause: "`ascend bisect` saw the failure[[ at {time}]], and saw it stop with the cure.", fix: "Read report.html in the folder.[[ Next:\n{next}]]"}
  zh: {title: "本次 bisect 找到了 {signature} 的解决办法：{cure}", cause: "`ascend bisect` [[于 {time} ]]观察到了故障，应用该办法后故障消失。", fix: "请查看目录中的 report.html。[[下一步：\n{next}]]"}
- id: bisect-found-no-cure
  certainty: verified
  source: the run's result.json
  en: {title: "This bisect has no cure yet for the {signature}", cause: "`ascend bisect` saw the failure[[ at {time}]].[[ {reason}]]", fix: "Read report.html in the folder, which says how to go on with `ascend bisect --resume`."}
  zh: {title: "本次 bisect 尚未找到 {signature} 的解决办法", cause: "`ascend bisect` [[于 {time} ]]观察到了故障。[[{reason}]]", fix: "请查看目录中的 report.html，其中说明了如何用 `ascend bisect --resume` 继续。"}
- id: nodes-differ-hardware
  certainty: verified
  source: &nodes the nodes' own results
  en: {title: "The nodes differ in {name}: {values}", cause: "The ranks of one server are planned alike, so unlike nodes fail, or all work at the level of the least.", fix: "Use like nodes with the same image, and give each the same number of chips."}
  zh: {title: "各节点的 {name} 不一致：{values}", cause: "同一服务的各 rank 配置相同，节点不一致会导致失败，或只能按最低配置运行。", fix: "请使用相同的节点和镜像，并给每个节点相同数量的芯片。"}
- id: nodes-differ-version
  certainty: verified
  source: *nodes
  en: {title: "The nodes differ in the version of {name}: {values}", cause: "Ranks on unlike software can disagree about a collective or a message, and then hang.", fix: "Run the same image, driver and firmware on every node."}
  zh: {title: "各节点的 {name} 版本不一致：{values}", cause: "软件不同的 rank 可能对集合通信或消息的理解不一致，进而卡死。", fix: "请在所有节点上使用相同的镜像、驱动和固件。"}
- id: nodes-differ-variable
  certainty: verified
  source: *nodes
  en: {title: "The nodes differ in {name}: {values}", cause: "Each rank reads its own node's variables. A dash means that it is not set.", fix: "Set it alike on every node; a recipe's `env` does that."}
  zh: {title: "各节点的 {name} 不一致：{values}", cause: "每个 rank 读取的是本节点的环境变量。“-” 表示未设置。", fix: "请在所有节点上设置成一致；配方的 `env` 可以做到。"}
- id: nodes-share-address
  certainty: verified
  source: *nodes
  en: {title: "Several nodes have the same {name}", cause: "It must be each node's own address, and was probably copied with a script.", fix: "Set it on each node to that node's address."}
  zh: {title: "多个节点的 {name} 相同", cause: "它应是各节点自己的地址，很可能是随脚本复制过去的。", fix: "请在每个节点上把它设为本节点的地址。"}
- id: nodes-agree
  severity: info
  certainty: verified
  source: *nodes
  en: {title: "The {count} nodes agree in all that their results describe"}
  zh: {title: "{count} 个节点的已知信息全部一致"}
