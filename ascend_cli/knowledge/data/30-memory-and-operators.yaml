# Log signatures: memory, dtypes and operators.
version: 1
signatures:
- id: host-pinned-oom
  match: ["aclrtMallocHost...207001", "EL0018", "rtMallocHost execution failed", "rtsMallocHost execution failed"]
  hints: [Unable to pin host memory, aclrtHostRegister...failed]
  source: third-party notes on Docker's memlock limit
  explains: [allocation-failed]
  en:
    title: The host ran out of pinned memory
    cause: This is host memory, not the NPU's. RAM is short, or Docker's memlock limit is too low.
    fix: Offload less (--swap-space, CPU offloading), free host RAM, and start the container with `--ulimit memlock=-1`.
  zh:
    title: 主机锁页内存不足
    cause: 不足的是主机内存，而不是 NPU 显存。可能是内存不够，或 Docker 的 memlock 限制过低。
    fix: 减少卸载量（--swap-space、CPU offload），释放主机内存，并用 `--ulimit memlock=-1` 启动容器。
- id: hccl-buffer-oom
  match: ["code:207001", "EL0004"]
  near: ["HcclAllocComResource", "HCCL function error"]
  unless: ["Failed to allocate resource[qp]"]
  certainty: inferred
  source: "#3141"
  explains: [allocation-failed, hccl-resource-failed]
  en:
    title: No device memory is left for HCCL's buffer (207001)
    cause: HCCL allocates its communication buffers outside torch's pool, and the engine left too little for them.
    fix: Lower --gpu-memory-utilization, or HCCL_BUFFSIZE.
  zh:
    title: 没有足够的显存分配 HCCL 缓冲区（207001）
    cause: HCCL 在 torch 内存池之外分配通信缓冲区，而引擎留下的显存太少。
    fix: 调低 --gpu-memory-utilization 或 HCCL_BUFFSIZE。
- id: workspace-oom
  match: ["NPUWorkspaceAllocator tried to allocate"]
  hints: ["ERR00006"]
  certainty: inferred
  source: "#4678"
  explains: [npu-oom, allocation-failed]
  en:
    title: No device memory is left for an operator's workspace
    cause: Weights and KV cache leave no headroom for the scratch memory that operators need.
    fix: Lower --gpu-memory-utilization, or --max-num-batched-tokens.
  zh:
    title: 没有足够的显存分配算子 workspace
    cause: 权重和 KV cache 占满显存，没有给算子的临时内存留出余量。
    fix: 调低 --gpu-memory-utilization 或 --max-num-batched-tokens。
- id: npu-oom
  match: ["NPU out of memory. Tried to allocate {size:[0-9.]+ [KMGT]iB}", "NPU out of memory"]
  # These are frames of the traceback, which tell what asked for the memory.
  details:
  - "in create_{loading:weights}"
  - "in process_{loading:weights}_after_loading"
  - "in _allocate_{cache:kv_cache}_tensors"
  - "in profile_{profiling:run}"
  - "in capture_{capturing:model}"
  - "in _execute_mm_{encoding:encoder}"
  - "in _get_prompt_{logprobs:logprobs}_dict"
  - "in wake_{waking:up}"
  source: "@faq #6611 #1987 !7065"
  explains: [allocation-failed]
  en:
    title: "The NPU is out of memory[[, allocating {size}]]"
    cause: The model, its KV cache or its activations do not fit.[[ On a {its_chip} the attention mask grows with the square of the context length, so the model's default length often does not fit.]]
    fix: "[[The {loading} alone do not fit: raise --tensor-parallel-size, use quantized weights, or free the card. ]][[The {cache} was given more than is free: lower --gpu-memory-utilization. ]][[The largest batch (profile_{profiling}) does not fit: lower --max-num-batched-tokens or --limit-mm-per-prompt. ]][[The graphs (capture_{capturing}) do not fit: capture fewer and smaller sizes, or use --enforce-eager. ]][[The multimodal {encoding} asked for it: send fewer or smaller images and frames. ]][[A request for prompt {logprobs} asked for it: send it with a shorter prompt, or lower --max-num-batched-tokens. ]][[The memory was not free at wake_{waking}: release the trainer's first. ]]Lower --max-model-len[[ (the {its_chip} guide uses 4096)]] or --gpu-memory-utilization, or use more cards. If it comes under load, after a good start, also lower --max-num-batched-tokens or --max-num-seqs, and set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True against fragmentation. Use that grows for hours is a leak, which a newer release may have fixed."
  zh:
    title: "NPU 显存不足[[（申请 {size}）]]"
    cause: 模型、KV cache 或激活值放不下。[[{its_chip} 的注意力掩码随上下文长度的平方增长，模型默认长度往往放不下。]]
    fix: "[[仅权重（{loading}）就放不下：请调高 --tensor-parallel-size、使用量化权重，或释放该卡。]][[分给 {cache} 的显存超过了空闲量：请调低 --gpu-memory-utilization。]][[最大的 batch（profile_{profiling}）放不下：请调低 --max-num-batched-tokens 或 --limit-mm-per-prompt。]][[图（capture_{capturing}）放不下：请减少并调小捕获尺寸，或使用 --enforce-eager。]][[显存是多模态 {encoding} 申请的：请减少或缩小图片和视频帧。]][[显存是请求 prompt {logprobs} 时申请的：请缩短 prompt，或调低 --max-num-batched-tokens。]][[wake_{waking} 时显存未空出：请先释放训练侧的显存。]]调低 --max-model-len[[（{its_chip} 文档使用 4096）]]或 --gpu-memory-utilization，或增加卡数。若是正常启动后在高负载下出现，还可调低 --max-num-batched-tokens 或 --max-num-seqs，并设置 PYTORCH_NPU_ALLOC_CONF=expandable_segments:True 以减少碎片。占用持续增长数小时则是泄漏，较新的版本可能已修复。"
- id: no-room-for-kv-cache
  match: ["Available KV cache memory: -", "Available memory: 0, total", "No available memory for the cache blocks", "Cannot auto-fit max_model_len"]
  source: "#9372"
  en:
    title: The weights, or other processes, leave no memory for the KV cache
    cause: The weights and a profiling run already use all that --gpu-memory-utilization allows. Many releases count what other processes hold on the card too.
    fix: Use more cards (--tensor-parallel-size), a smaller or quantized model, or a higher --gpu-memory-utilization. A lower --max-num-batched-tokens or --limit-mm-per-prompt makes the profiling run smaller. A second instance on one card needs a share that covers both, or a card of its own.
  zh:
    title: 权重或其他进程占满显存，没有空间留给 KV cache
    cause: 权重和 profile 运行已用完 --gpu-memory-utilization 允许的全部显存。许多版本还会计入同一张卡上其他进程占用的显存。
    fix: 增加卡数（--tensor-parallel-size），换用更小或量化的模型，或调高 --gpu-memory-utilization。调低 --max-num-batched-tokens 或 --limit-mm-per-prompt 可减少 profile 运行的占用。同一张卡上的第二个实例须把比例设为两者之和，或改用另一张卡。
- id: kv-cache-too-small
  match: ["which is larger than the available KV cache memory", "tokens that can be stored in KV cache"]
  source: vLLM's start-up check
  en:
    title: The KV cache cannot hold one request of the maximum length
    cause: The memory left after the weights is too little for the model's context length.
    fix: Lower --max-model-len to the length that the message estimates, raise --gpu-memory-utilization, or use more cards.
  zh:
    title: KV cache 放不下一个最大长度的请求
    cause: 加载权重后剩余的显存不足以支持模型的上下文长度。
    fix: 将 --max-model-len 调到报错中估算的长度，调高 --gpu-memory-utilization，或增加卡数。
- id: memory-in-use
  match: ["on startup is less than desired"]
  source: "#14628"
  en:
    title: Too little device memory is free at start-up
    cause: Another process holds memory on this NPU, often a worker left from an earlier server. With a very high --gpu-memory-utilization, the driver's and HCCL's own buffers are enough.
    fix: Find it with `ascend soc` (on the host, to see other containers) and stop it; or use a free card, or lower --gpu-memory-utilization.
  zh:
    title: 启动时空闲显存不足
    cause: 其他进程占用了该 NPU 的显存，常见的是旧服务残留的 worker。若 --gpu-memory-utilization 很高，仅驱动和 HCCL 自身的缓冲区就足以导致此错误。
    fix: 用 `ascend soc` 找到并停止它（在宿主机上运行才能看到其他容器）；或换一张空闲的卡，或调低 --gpu-memory-utilization。
- id: allocation-failed
  match: ["code:207001", "EL0004", "EI0011", "aclrtMallocPhysical failed"]
  details: ["{allocator:camem}_allocator.cpp", "device_allocator/{allocator:camem}.py"]
  hints: ["driver error:out of memory", "halMemAlloc failed"]
  source: torch-npu's rt_error_codes.h
  en:
    title: CANN could not allocate memory (207001)
    cause: The device's memory ran out outside torch's pool.
    fix: "[[Sleep mode's allocator ({allocator}) asked for it: offload the trainer's weights and optimizer and empty its cache before the engine wakes. ]]Lower --gpu-memory-utilization or --max-num-batched-tokens, and look for other processes on the card with `ascend soc`."
  zh:
    title: CANN 申请内存失败（207001）
    cause: torch 内存池之外的显存已耗尽。
    fix: "[[显存是休眠模式的分配器（{allocator}）申请的：请在唤醒引擎前卸载训练侧的权重和优化器并清空其缓存。]]调低 --gpu-memory-utilization 或 --max-num-batched-tokens，并用 `ascend soc` 查看卡上是否有其他进程。"
- id: shared-memory-full
  not_in_warnings: true
  match: ["Bus error", "insufficient shared memory"]
  certainty: inferred
  source: "@install"
  en:
    title: A process ran out of shared memory
    cause: The workers talk through /dev/shm, which Docker limits to 64 MB by default.
    fix: Start the container with `--shm-size=1g` or more.
  zh:
    title: 共享内存不足
    cause: worker 之间通过 /dev/shm 通信，而 Docker 默认只给 64 MB。
    fix: 用 `--shm-size=1g` 或更大的值启动容器。
- id: fp16-with-w8a8
  match: ["scale not implemented for DT_FLOAT16"]
  change: {flags: {dtype: bfloat16}}
  source: "#12907"
  en:
    title: The quantized matmul rejects a float16 scale (161002)
    cause: With --dtype float16, this W8A8 checkpoint's scales become float16, which the operator does not take.
    fix: Use `--dtype bfloat16`, and `--mamba-ssm-cache-dtype bfloat16` if you set that.
  zh:
    title: 量化矩阵乘不接受 float16 的 scale（161002）
    cause: 使用 --dtype float16 时，该 W8A8 权重的 scale 变成 float16，而算子不支持。
    fix: 改用 `--dtype bfloat16`；若设置了 --mamba-ssm-cache-dtype，也改为 bfloat16。
- id: bfloat16-unsupported
  match: ["not implemented for DT_BFLOAT16", "EZ1001...(DT_BFLOAT16, ND)", "x(DT_BFLOAT16, ND)", "DT_BFLOAT16 is not support", "not support DT_BF"]
  certainty: inferred
  change: {flags: {dtype: float16}}
  source: "#6490 #9294 hiyouga/LlamaFactory#7522"
  en:
    title: An operator rejects bfloat16
    cause: The operator has no bfloat16 kernel for this chip.[[ The {its_chip} and the first-generation 910 have no bfloat16, so this is probably one of them; the error itself does not name the chip.]]
    fix: Load the model with `--dtype float16`. If it persists, look for another bfloat16 setting, such as --mamba-ssm-cache-dtype or a dtype in the model's config.json.
  zh:
    title: 算子不支持 bfloat16
    cause: 该算子在本芯片上没有 bfloat16 实现。[[{its_chip} 和第一代 910 不支持 bfloat16，当前芯片很可能是其中之一；报错本身没有给出芯片型号。]]
    fix: 用 `--dtype float16` 加载模型。若仍报错，请检查其他 bfloat16 设置，如 --mamba-ssm-cache-dtype 或模型 config.json 中的 dtype。
- id: fp8-unsupported
  match: ["fp8 quantization is currently not supported", "not implemented for DT_FLOAT8", "Float8_e{format} has not been supported", "Unknown quantization method: fp8"]
  families: [310P, A2, A3]
  source: "#1526 #3197 #1997"
  explains: [fp8-cast-failed, copy-failed, quantization-unsupported]
  en: &fp8_en
    title: This chip, or this release, has no fp8 kernels
    cause: fp8 weights and caches need an A5, and a release for it; the 310P, A2 and A3 cannot run them.
    fix: Use a W8A8 or bf16 checkpoint, and no fp8 --kv-cache-dtype.
  zh: &fp8_zh
    title: 该芯片或该版本没有 fp8 算子
    cause: fp8 权重和缓存需要 A5 及支持它的版本；310P、A2、A3 均不支持。
    fix: 改用 W8A8 或 bf16 权重，且不要把 --kv-cache-dtype 设为 fp8。
- id: fp8-cast-failed
  match: ["aclnnInplaceCopy...561103", "aclnnCast...561103"]
  anywhere: ["float8", "Float8", "FLOAT8", "fp8.py", "quantization=fp8", "-FP8", "-fp8", "fp8_e", "fp8 cast", "fp8 checkpoint"]
  certainty: inferred
  source: "#1526 #3197 #1997"
  explains: [copy-failed, kernel-config-missing]
  en: *fp8_en
  zh: *fp8_zh
- id: matmul-shape-limit
  match: ["aclnnQuantMatmul...161002", "EZ0027"]
  near: ["65535", "65536", "EZ0027", "aclnnQuantMatmulV5"]
  unless: ["not implemented for DT_"]
  certainty: inferred
  source: "!9780 !12201"
  en:
    title: The quantized matmul (aclnnQuantMatmul) rejects a shape (161002)
    cause: In the known cases a dimension was 65536 or more, or with MXFP4 the K dimension was not a multiple of 64. Both were patched.
    fix: Upgrade vllm-ascend, or choose a tensor parallel size that changes that dimension.
  zh:
    title: 量化矩阵乘（aclnnQuantMatmul）不接受该形状（161002）
    cause: 已知情形是某一维达到 65536，或 MXFP4 的 K 维不是 64 的倍数，二者均已修复。
    fix: 升级 vllm-ascend，或调整张量并行度以改变该维度。
- id: operator-has-no-binary
  match: ["Op {operator} does not has any binary", "does not has any binary", "Cannot find bin of op {operator}"]
  details: ["integral key ...{dtype:bf16}/"]
  certainty: inferred
  source: "!2151 #2197"
  explains: [kernel-config-missing]
  en:
    title: "CANN has no kernel binary for an operator on this chip[[: {operator}]]"
    cause: The ops package for this SoC lacks the operator, or this dtype of it.[[ On the {its_chip} this was seen with IsNegInf, AddRmsNormQuant and ApplyTopKTopP.]]
    fix: "[[It was asked for {dtype}: use `--dtype float16`. ]]Avoid the feature that reaches it, install the ops package or a newer image for this chip, or fall back to plain torch with `ascend serve --fallback OP` (`ascend ops` lists them)."
  zh:
    title: "CANN 没有该算子在本芯片上的二进制[[：{operator}]]"
    cause: 本 SoC 的算子包缺少该算子或该数据类型。[[{its_chip} 上已知的有 IsNegInf、AddRmsNormQuant、ApplyTopKTopP。]]
    fix: "[[请求的类型是 {dtype}：请使用 `--dtype float16`。]]避开用到它的功能，安装对应本芯片的 ops 包或更新的镜像，或用 `ascend serve --fallback OP` 回退到 torch 实现（见 `ascend ops`）。"
- id: kernel-config-missing
  match: ["Parse dynamic kernel config fail", "opp_kernel package is installed", "binary_info_config.json failed"]
  hints: ["ADD_TO_LAUNCHER_LIST_AICORE failed"]
  certainty: inferred
  source: "#2892 ggml-org/llama.cpp#10161"
  explains: [copy-failed]
  en:
    title: CANN found no kernel configuration for this chip (561103)
    cause: The kernels (ops) package is missing, or is for another SoC or CANN version.
    fix: Install the kernels (ops) package for this chip, of the same version as the CANN toolkit, or use the official image for this chip.
  zh:
    title: CANN 找不到本芯片的算子配置（561103）
    cause: kernels（ops）包缺失，或对应的是其他 SoC 或其他 CANN 版本。
    fix: 安装与 CANN toolkit 同版本、对应本芯片的 kernels（ops）包，或使用对应的官方镜像。
- id: copy-failed
  match: ["aclnnInplaceCopy...561103"]
  role: vague
  certainty: inferred
  source: "#1526 #2892"
  en:
    title: A copy between dtypes has no kernel (aclnnInplaceCopy, 561103)
    cause: Seen with an fp8 checkpoint on a chip before A5, and with an ops package for another SoC.
    fix: Use a W8A8 or bf16 checkpoint in place of fp8, and check that the ops package is for this chip.
  zh:
    title: 数据类型转换没有对应算子（aclnnInplaceCopy，561103）
    cause: 已知情形是在 A5 之前的芯片上使用 fp8 权重，或 ops 包对应其他 SoC。
    fix: 用 W8A8 或 bf16 权重代替 fp8，并确认 ops 包对应本芯片。
- id: atb-setup-failed
  suspects: [prefix-caching]
  match: ["{operator:[A-Za-z]+Operation} setup failed", "setup failed!", "{operator:[A-Za-z]+Operation} CreateOperation failed"]
  details: ["Operation Create{missing:Operation} failed"]
  certainty: unresolved
  source: "#6842 #4594"
  en:
    title: "ATB rejected an operator's inputs[[: {operator} setup failed]]"
    cause: "[[Create{missing} fails where the installed NNAL is too old for this operator, or lacks it on this chip. ]]ATB refuses a dtype that the chip lacks, such as bfloat16 on a 310P, and a head size or layout that this release does not adapt for it. It writes the reason to its own log."
    fix: No fix is confirmed. Use `--dtype float16` on a 310P. Install the NNAL and CANN that the release lists, or a newer image for this chip, or try `ascend serve --tier torch`. The ATB log is under ~/ascend/log/atb.
  zh:
    title: "ATB 拒绝了算子的输入[[：{operator} setup failed]]"
    cause: "[[Create{missing} 失败说明已安装的 NNAL 过旧，或在本芯片上没有该算子。]]ATB 会拒绝芯片不支持的数据类型（如 310P 上的 bfloat16），以及当前版本未适配的 head 维度或布局。具体原因写在它自己的日志里。"
    fix: 尚无确认的修复。310P 上请使用 `--dtype float16`。安装与版本配套的 NNAL 和 CANN 或使用更新的镜像，也可尝试 `ascend serve --tier torch`。ATB 日志在 ~/ascend/log/atb 下。
- id: attention-padding
  match: ["actualSeqLengthsKv...equal to the batchSize"]
  certainty: inferred
  source: "!10769"
  explains: [attention-lengths-differ]
  en:
    title: Attention's actualSeqLengthsKv does not fit the batch size (561002)
    cause: FlashComm1 padded a full batch whose token count is not a multiple of the tensor parallel size.
    fix: Upgrade vllm-ascend, where it is patched, or turn FlashComm1 off.
  zh:
    title: 注意力的 actualSeqLengthsKv 与 batch 大小不符（561002）
    cause: batch 已满且 token 数不是张量并行度的倍数时，FlashComm1 的填充出错。
    fix: 升级到已修复的 vllm-ascend，或关闭 FlashComm1。
- id: mla-head-ratio
  match: ["MLA only support{end:(?!s)}"]
  explains: [attention-shape-unsupported]
  source: "@faq"
  en:
    title: MLA does not support this number of heads per KV head
    cause: In graph mode, MLA needs 32, 64 or 128 query heads for each KV head after the tensor parallel split.
    fix: Change --tensor-parallel-size so that it does, or turn graph mode off with --enforce-eager.
  zh:
    title: MLA 不支持当前的头数比例
    cause: 图模式下，张量并行切分后每个 KV 头必须对应 32、64 或 128 个查询头。
    fix: 调整 --tensor-parallel-size，或用 --enforce-eager 关闭图模式。
- id: mtp-conv1d
  match: ["exceeds varlen segment length"]
  change: {flags: {speculative-config: null}}
  source: "@notes"
  en:
    title: MTP accepted more tokens (numAcceptedTokens) than the conv1d segment holds
    cause: A known issue of MTP speculative decoding with Qwen3.6 in vllm-ascend 0.20 and 0.21.
    fix: No fix is confirmed. Remove --speculative-config, or try a later release.
  zh:
    title: MTP 接受的 token 数（numAcceptedTokens）超过 conv1d 的分段长度
    cause: 这是 vllm-ascend 0.20 和 0.21 中 Qwen3.6 使用 MTP 投机解码的已知问题。
    fix: 尚无确认的修复。请去掉 --speculative-config，或尝试更新的版本。
- id: dtype-unsupported
  match: ["not implemented for {dtype:DT_[A-Z0-9_]+}"]
  certainty: inferred
  source: CANN's parameter check (EZ1001)
  en:
    title: An operator does not take {dtype} on this chip
    cause: The model passes a dtype that the kernel lacks. The message lists those that it takes.
    fix: Choose a --dtype, or a checkpoint, that gives one of the listed types.
  zh:
    title: 算子在本芯片上不支持 {dtype}
    cause: 模型传入了算子不支持的数据类型，报错中列出了支持的类型。
    fix: 选择能得到所列类型的 --dtype 或权重。
