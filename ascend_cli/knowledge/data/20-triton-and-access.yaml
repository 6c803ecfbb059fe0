# Log signatures: Triton, and getting at the device.
version: 1
signatures:
- id: triton-target-unknown
  match: ["Cannot find option named '{soc:[Aa]scend(?!310P)[A-Za-z0-9_-]+}'"]
  certainty: inferred
  source: "sgl-project/sglang#16360"
  en:
    title: bishengir-compile does not know the target {soc}
    cause: This build of Triton's compiler is older than the chip; later builds list more targets.
    fix: Upgrade CANN, which ships bishengir-compile, and triton-ascend. `bishengir-compile --help` lists the targets.
  zh:
    title: bishengir-compile 不认识目标 {soc}
    cause: 当前的 Triton 编译器比该芯片旧，较新的版本支持更多目标。
    fix: 升级 CANN（自带 bishengir-compile）和 triton-ascend。`bishengir-compile --help` 可列出支持的目标。
- id: triton-half-removed
  match: ["module 'triton' has no attribute '{name:language|__version__|jit|Config}'"]
  certainty: verified
  explains: [triton-inactive]
  source: "!7790 #12954"
  en:
    title: Triton is half removed
    cause: triton and triton-ascend share one directory, and uninstalling one left it broken. Even `import torch` can then fail.
    fix: Run `pip uninstall -y triton triton-ascend` and delete the leftover triton directory in site-packages. Then reinstall triton-ascend, except on a 310P, which should have neither.
  zh:
    title: Triton 卸载不完整
    cause: triton 与 triton-ascend 共用一个目录，卸载其中之一后目录已损坏，连 `import torch` 都可能失败。
    fix: 执行 `pip uninstall -y triton triton-ascend`，删除 site-packages 中残留的 triton 目录，再重装 triton-ascend（310P 上两者都不要装）。
- id: triton-overwritten
  not_in_warnings: true
  match: ["0 active drivers", "from 'triton._C.libtriton'", "No module named 'triton._C.libtriton.ascend'"]
  certainty: inferred
  source: "#7359 !7497"
  en:
    title: Triton has no Ascend back end
    cause: Upstream triton has overwritten triton-ascend, with which it shares a directory. On x86, xgrammar pulls it in.
    fix: Run `pip uninstall -y triton triton-ascend`, then reinstall triton-ascend.
  zh:
    title: Triton 缺少 Ascend 后端
    cause: 社区版 triton 覆盖了与它共用目录的 triton-ascend。在 x86 上 xgrammar 会带入 triton。
    fix: 执行 `pip uninstall -y triton triton-ascend`，再重装 triton-ascend。
- id: triton-inactive
  not_in_warnings: true
  match:
  - "'function' object is not subscriptable"
  - "module 'triton' has no attribute"
  - "module 'triton.language' has no attribute '{name:constexpr|dtype|int32|int64|float32}'"
  - "'TritonLanguagePlaceholder' object has no"
  - "'_OpNamespace' 'vllm' object has no attribute '{operator:qkv_rmsnorm_rope|triton_[a-z_]+}'"
  - "NameError: name '{name:triton|tl}' is not defined"
  certainty: inferred
  source: "#11681"
  en:
    title: Triton is not active, so its kernels and helpers are mere placeholders
    cause: vLLM puts a placeholder in place of a Triton that is missing or broken, as when plain triton has overwritten triton-ascend. A launch then fails with "'function' object is not subscriptable". A 310P has no Triton, so there the model or feature is not adapted.
    fix: Uninstall triton and triton-ascend, reinstall the triton-ascend of your release, and check `python -c 'import triton.language'`. On a 310P, turn that feature off or use a newer -310p image.
  zh:
    title: Triton 未启用，其算子和辅助函数只是占位实现
    cause: Triton 缺失或损坏（如被社区版 triton 覆盖）时，vLLM 会改用占位实现，启动算子时便报 “'function' object is not subscriptable”。310P 没有 Triton，在它上面说明该模型或功能尚未适配。
    fix: 卸载 triton 和 triton-ascend，重装配套的 triton-ascend，并用 `python -c 'import triton.language'` 验证。310P 上请关闭该功能，或换用更新的 -310p 镜像。
- id: triton-launcher-crash
  match: ["Failed to compile ...launcher_cxx11abi", "g++: internal compiler error"]
  certainty: inferred
  source: "#7782 #8239"
  en:
    title: g++ failed while compiling a Triton launcher
    cause: triton-ascend 3.2.0 makes the host compiler crash now and then. A g++ without the headers of Python or CANN fails here too.
    fix: Install triton-ascend 3.2.0.dev20260322 or later, and clear the cache with `rm -rf ~/.triton/cache`.
  zh:
    title: g++ 编译 Triton 启动器时失败
    cause: triton-ascend 3.2.0 会偶发地导致主机编译器崩溃。g++ 找不到 Python 或 CANN 的头文件时也会在此失败。
    fix: 安装 triton-ascend 3.2.0.dev20260322 或更新版本，并执行 `rm -rf ~/.triton/cache` 清理缓存。
- id: kernel-grid-empty
  match: ["value 0 for parameter {dimension:coreDim|blockDim}", "coreDim=0", "coreDim is 0", "blockDim=0...invalid"]
  certainty: inferred
  not_in_warnings: true
  symptom: true
  suspects: [speculation, data-parallel]
  explains: [triton-grid-too-large]
  source: CANN's check of a kernel launch
  en:
    title: A kernel was launched for an empty batch (coreDim 0)
    cause: A rank or a step had no token for it, as happens on an idle data parallel rank, or when no request has drafts. A rank may also hold too few heads.
    fix: Upgrade vllm-ascend. Until then, turn off the feature that calls the kernel, or lower --tensor-parallel-size.
  zh:
    title: 算子在空 batch 上被启动（coreDim 为 0）
    cause: 某个 rank 或某一步没有可处理的 token，例如空闲的数据并行 rank，或所有请求都没有草稿；也可能是每个 rank 的 head 太少。
    fix: 升级 vllm-ascend。在此之前请关闭调用该算子的功能，或调小 --tensor-parallel-size。
- id: triton-grid-too-large
  match: ["coreDim is invalid", "EE1003...coreDim", "parameter coreDim", "coreDim=...greater than UINT16_MAX", "grid should be less than 65536"]
  certainty: inferred
  details: ["operator name is {kernel}", "token_bin_{penalties:counts}"]
  source: "modelscope/ms-swift#9621"
  en:
    title: "A kernel's launch grid is over the coreDim limit of 65535 (EE1003)[[: {kernel}]]"
    cause: A Triton kernel's grid grows with the number of tokens; it was seen to pass the limit from about 96k.[[ This one makes the bin {penalties} for sampling penalties, so requests without penalties avoid it.]]
    fix: Process fewer tokens at once, with a lower --max-num-batched-tokens or shorter sequences, or `export TRITON_ALL_BLOCKS_PARALLEL=1`.
  zh:
    title: 算子的启动网格超过 coreDim 上限 65535（EE1003）[[：{kernel}]]
    cause: Triton 算子的网格随 token 数增长，约 96k token 起会超限。[[该算子为采样惩罚统计词频（bin {penalties}），不带惩罚参数的请求不会用到它。]]
    fix: 减少单次处理的 token 数（调低 --max-num-batched-tokens 或缩短序列），或 `export TRITON_ALL_BLOCKS_PARALLEL=1`。
- id: cann-path-unusable
  match: ["E40023", "Change the path to the effective value", "Failed to initialize TeConfigInfo", "kernel_meta...Permission denied", "Permission denied...kernel_meta"]
  certainty: inferred
  source: CANN's error message
  explains: [compiler-init-failed, cann-message]
  en:
    title: CANN's operator compiler cannot use its working folder
    cause: It writes kernel_meta and its debug files into the process's working directory, which is not writable or no longer exists.
    fix: Start the engine, and Ray on each node, from a writable directory, or point ASCEND_WORK_PATH and ASCEND_CACHE_PATH at one.
  zh:
    title: CANN 的算子编译器无法使用其工作目录
    cause: 它会在进程的工作目录中写入 kernel_meta 和调试文件，而该目录不可写或已不存在。
    fix: 从可写目录启动引擎（以及每个节点上的 Ray），或把 ASCEND_WORK_PATH 和 ASCEND_CACHE_PATH 指向可写目录。
- id: device-busy
  match: ["because the device is used", "dcmi ... -8020", "drvRetCode=87", "drvRet=87", "drvErr=87", "EL0005"]
  hints: ["{call:aclInit|SetDevice|GetDevice|device_count|Initialize}...507899"]
  source: "#632"
  explains: [too-few-devices, no-context, device-open-failed, invalid-device, compiler-init-failed, platform-init-failed]
  en:
    title: The driver will not open the NPU, which is in use elsewhere
    cause: Usually another container has this device mapped, even if it is idle. The same errors (-8020, 87, 507899) also come to a user who lacks access to the device.
    fix: Stop the other container, or map a free card. If you are not root, join the group that owns /dev/davinci* (HwHiAiUser).
  zh:
    title: 驱动拒绝打开 NPU：设备已被占用
    cause: 通常是另一个容器映射了该设备，即使它处于空闲状态。没有设备访问权限的用户也会遇到同样的错误（-8020、87、507899）。
    fix: 停止另一个容器，或映射一张空闲的卡。非 root 用户请加入 /dev/davinci* 的属组（HwHiAiUser）。
- id: driver-unreachable
  match: ["dcmi module initialize failed", "dcmi model initialized failed"]
  certainty: inferred
  source: "@install"
  explains: [too-few-devices, no-context, device-open-failed]
  en:
    title: npu-smi cannot reach the driver
    cause: The driver is not loaded, this container lacks its device nodes or the right to open them, or another container holds the card.
    fix: Run `npu-smi info` on the host. If that works, stop other containers that map the card, and run `ascend doctor` in the container for the `docker run` line; if not, reinstall the driver and reboot.
  zh:
    title: npu-smi 无法访问驱动
    cause: 驱动没有加载，容器缺少设备节点及其访问权限，或该卡被其他容器占用。
    fix: 先在宿主机上运行 `npu-smi info`。若正常，请停止映射了该卡的其他容器，并在容器内运行 `ascend doctor` 获取 `docker run` 命令；否则重装驱动并重启。
- id: invalid-device
  match: ["code:107001", "Failed to set visible device", "valid device range is"]
  source: "!10125"
  explains: [no-context]
  en:
    title: Invalid device id (107001)
    cause: A worker asked for a device number outside those that are visible to it.
    fix: Check ASCEND_RT_VISIBLE_DEVICES against the parallel size; inside a container, devices count from 0. Under Ray, source CANN's set_env.sh before `ray start`.
  zh:
    title: 设备号无效（107001）
    cause: worker 请求的设备号不在其可见范围内。
    fix: 核对 ASCEND_RT_VISIBLE_DEVICES 与并行度；容器内设备从 0 开始编号。使用 Ray 时，请在 `ray start` 之前 source CANN 的 set_env.sh。
- id: too-few-devices
  match: ["local_world_size ({needed}) must be less than or equal to the number of visible devices ({visible})", "must be less than or equal to the number of visible devices", "is larger than the number of available", "DP adjusted local rank ... is out of bounds", "is out of bounds for the available NPU devices", "No NPU devices found or specified", "Not enough physical devices available", "Error setting ASCEND_RT_VISIBLE_DEVICES", "No NPUs are available"]
  source: "#14628"
  en:
    title: "There are fewer visible NPUs than ranks[[: {visible} for {needed}]]"
    cause: The devices are not mapped into the container, ASCEND_RT_VISIBLE_DEVICES hides them, or the parallel size is too high.
    fix: Map /dev/davinci* and the driver into the container, check ASCEND_RT_VISIBLE_DEVICES, or lower --tensor-parallel-size. `ascend soc` shows what is visible.
  zh:
    title: "可见的 NPU 少于所需数量[[：需要 {needed}，可见 {visible}]]"
    cause: 设备没有映射到容器、被 ASCEND_RT_VISIBLE_DEVICES 屏蔽，或并行度过高。
    fix: 将 /dev/davinci* 和驱动映射到容器，检查 ASCEND_RT_VISIBLE_DEVICES，或调低 --tensor-parallel-size。`ascend soc` 可显示可见设备。
- id: no-device-visible
  match: ["get device count of NPU failed", "No NPU is available"]
  role: vague
  certainty: inferred
  survivable: true
  not_in_warnings: true
  features: false
  explains: [no-context]
  source: "torch-npu's device_count; #13399"
  en:
    title: The process sees no usable NPU
    cause: ASCEND_RT_VISIBLE_DEVICES names a device that the container lacks, the devices or the driver are not mapped, or another container holds the card.
    fix: Map /dev/davinciN, davinci_manager, devmm_svm, hisi_hdc and the driver, and count ASCEND_RT_VISIBLE_DEVICES from 0 inside the container. Check `npu-smi info` there, and stop any other container that has the card.
  zh:
    title: 进程看不到可用的 NPU
    cause: ASCEND_RT_VISIBLE_DEVICES 指定了容器中不存在的设备、设备或驱动没有映射，或该卡被其他容器占用。
    fix: 映射 /dev/davinciN、davinci_manager、devmm_svm、hisi_hdc 和驱动，容器内的 ASCEND_RT_VISIBLE_DEVICES 从 0 开始编号。在容器内检查 `npu-smi info`，并停止占用该卡的其他容器。
- id: forked-process
  match: ["Cannot re-initialize NPU in forked subprocess"]
  certainty: verified
  source: "#4502 #3133 hiyouga/LlamaFactory#7447"
  en:
    title: The NPU cannot be used in a forked process
    cause: Something touched the NPU before the engine forked its workers, and the runtime does not survive a fork.
    fix: "`export VLLM_WORKER_MULTIPROC_METHOD=spawn`"
  zh:
    title: fork 出的子进程无法使用 NPU
    cause: 引擎 fork worker 之前已有代码使用了 NPU，而运行时不支持 fork。
    fix: "`export VLLM_WORKER_MULTIPROC_METHOD=spawn`"
- id: device-open-failed
  match: ["code:507033", "TsdOpen failed"]
  certainty: unresolved
  source: "hw-native-sys/PTOAS!784"
  explains: [no-context]
  en:
    title: The device could not be opened (507033)
    cause: Setting up the device failed before any kernel ran.
    fix: No fix is confirmed. Check the card's health and leftover processes with `ascend doctor`, try another card, and read the first error in ~/ascend/log/debug/plog.
  zh:
    title: 设备打开失败（507033）
    cause: 尚未运行任何算子，设备初始化就已失败。
    fix: 尚无确认的修复。请用 `ascend doctor` 检查卡的健康状态和残留进程，换一张卡试试，并查看 ~/ascend/log/debug/plog 中的第一条错误。
- id: no-context
  match: ["code:107002", "context pointer null"]
  certainty: inferred
  source: "#800 #3647 ggml-org/llama.cpp#16628"
  en:
    title: A thread has no device context (107002)
    cause: Either the device failed to initialise earlier (look for 507008), or a thread used the NPU without calling set_device.
    fix: Look for an earlier error in ~/ascend/log/debug/plog. In your own threads, call torch.npu.set_device first; turn off multi-threaded weight loading.
  zh:
    title: 线程没有设备 context（107002）
    cause: 可能是此前设备初始化失败（请查找 507008），也可能是某个线程未调用 set_device 就使用了 NPU。
    fix: 在 ~/ascend/log/debug/plog 中查找更早的错误。自己的线程中请先调用 torch.npu.set_device；并关闭多线程加载权重。
- id: http-port-in-use
  not_in_warnings: true
  match: ["Errno 98", "EADDRINUSE", "ZMQError: Address already in use"]
  source: Linux's EADDRINUSE
  en:
    title: A port that the server needs is in use
    cause: Another process listens on it, often an earlier server that has not ended.
    fix: Stop that process (`ss -ltnp` names it), or choose another port. A kv_port should be 36000 or more, since KV transfer takes random ports below that.
  zh:
    title: 服务所需的端口已被占用
    cause: 另一个进程正在监听该端口，常见的是尚未退出的旧服务。
    fix: 停止该进程（可用 `ss -ltnp` 查找），或换一个端口。kv_port 应不小于 36000，因为 KV 传输会随机占用更低的端口。
