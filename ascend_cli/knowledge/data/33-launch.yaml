# Log signatures: flags, and mixes of them, that the engine refuses where its message gives no way out.
version: 1
signatures:
- id: length-above-model
  match: ["is greater than the derived max_model_len"]
  not_in_warnings: true
  source: vLLM's ModelConfig
  en:
    title: --max-model-len is above the model's own limit
    cause: The limit comes from config.json.
    fix: Lower --max-model-len, or turn on the model's RoPE scaling (YaRN) with --hf-overrides. Forcing it with VLLM_ALLOW_LONG_MAX_MODEL_LEN can fault a kernel.
  zh:
    title: --max-model-len 超过了模型自身的上限
    cause: 该上限来自 config.json。
    fix: 调低 --max-model-len，或用 --hf-overrides 开启模型的 RoPE 扩展（YaRN）。用 VLLM_ALLOW_LONG_MAX_MODEL_LEN 强行放开可能导致算子异常。
- id: batch-budget-too-small
  match:
  - "is smaller than max_model_len"
  - "must be greater than or equal to max_num_seqs"
  - "must be <= max_num_batched_tokens"
  - "is larger than max_num_batched_tokens"
  - "does not have enough slots to support the speculative"
  - "which does not allow any tokens to be scheduled"
  not_in_warnings: true
  source: vLLM's SchedulerConfig and VllmConfig
  en:
    title: --max-num-batched-tokens is too small for the other settings
    cause: One step must hold a token and its drafts for every request, a whole Mamba block or image, and without chunked prefill a whole prompt.
    fix: Raise --max-num-batched-tokens to at least the number in the message, or lower that setting.
  zh:
    title: --max-num-batched-tokens 相对其他设置太小
    cause: 一步必须容纳每个请求的 token 及其草稿、完整的 Mamba block 或图片；未开启分块预填充时还要容纳完整的 prompt。
    fix: 将 --max-num-batched-tokens 调到不小于报错中的数值，或调低对应的设置。
- id: flashcomm-refused
  match: ["Flash Comm v1 ...is only supported when", "Flash Comm v1 ...requires enable_expert_parallel", "support FLASHCOMM in vllm-ascend"]
  not_in_warnings: true
  change: {flags: {additional-config: {enable_flashcomm1: null}}, env: {VLLM_ASCEND_ENABLE_FLASHCOMM1: null}}
  source: vllm-ascend's platform.py and ascend_config.py
  en:
    title: FlashComm1 cannot be used with this launch
    cause: It needs tensor parallelism, and expert parallelism for a MoE model. Older releases refuse it for multimodal models.
    fix: Turn it off (`unset VLLM_ASCEND_ENABLE_FLASHCOMM1`, or enable_flashcomm1 in --additional-config), or add what the message asks for.
  zh:
    title: 当前启动配置无法使用 FlashComm1
    cause: 它需要张量并行，MoE 模型还需要专家并行；较旧的版本不支持多模态模型。
    fix: 关闭它（`unset VLLM_ASCEND_ENABLE_FLASHCOMM1`，或 --additional-config 中的 enable_flashcomm1），或按报错补齐配置。
- id: capture-sizes-refused
  match:
  - "that are multiples of tp_size"
  - "should be consistent with the max value of cudagraph_capture_sizes"
  - "No valid cudagraph sizes after rounding"
  - "cudagraph_capture_sizes should contain at least one"
  not_in_warnings: true
  source: vllm-ascend's platform.py and ascend_config.py
  en:
    title: No usable graph capture size is left
    cause: With FlashComm1 a size must be a multiple of the tensor parallel size, and with speculative decoding of the drafts plus one.
    fix: Give cudagraph_capture_sizes that are multiples of both, and no other maximum; or raise --max-num-seqs, or use --enforce-eager.
  zh:
    title: 没有可用的图捕获尺寸
    cause: 开启 FlashComm1 时尺寸必须是张量并行度的倍数，投机解码时还必须是草稿数加一的倍数。
    fix: 将 cudagraph_capture_sizes 设为两者的倍数且不另设最大值；或调高 --max-num-seqs，或使用 --enforce-eager。
- id: option-needs-disaggregation
  match:
  - "{option} is only supported in pd scenario"
  - "{option} can only be enabled {where:on|in} PD-disaggregated"
  - "is only supported on PD-disaggregated"
  - "is not supported on PD-disaggregated"
  not_in_warnings: true
  source: vllm-ascend's platform.py and ascend_config.py
  en:
    title: "An option is for another role of prefill-decode disaggregation[[: {option}]]"
    cause: It works only on a prefill node, only on a decode node, or only without KV transfer, as the message says.
    fix: Remove it from this node's launch, or correct kv_role in --kv-transfer-config.
  zh:
    title: 某个选项只适用于 PD 分离中的其他角色[[：{option}]]
    cause: 如报错所述，它只能用于 prefill 节点、decode 节点，或不使用 KV 传输的场景。
    fix: 从本节点的启动参数中去掉它，或改正 --kv-transfer-config 中的 kv_role。
- id: model-has-no-experts
  match: ["Number of experts in the model must be greater than 0", "can be enabled only for MOE models", "is not supported/useful for dense models"]
  not_in_warnings: true
  change: {flags: {enable-expert-parallel: null}}
  source: vLLM's ModelConfig
  en:
    title: An option for MoE models is set for a dense model
    cause: The model's config.json, or the draft model's, names no experts.
    fix: Remove --enable-expert-parallel, or the other option that the message names.
  zh:
    title: 为稠密模型设置了 MoE 专用的选项
    cause: 模型（或草稿模型）的 config.json 中没有专家。
    fix: 去掉 --enable-expert-parallel 或报错中的其他选项。
- id: eplb-refused
  match:
  - "EPLB is not supported."
  - "load balancing is only supported on CUDA"
  - "EPLB must used in expert parallelism"
  - "Can not enable dynamic_eplb"
  - "of the EPLB must be set to true"
  - "(n_expert + n_redundant) % ep_size"
  - "Invalid EPLB Table"
  - "The expert_map is not"
  - "must be True to use EPLB"
  not_in_warnings: true
  change: {flags: {enable-eplb: null, additional-config: {dynamic_eplb: null, expert_map_path: null, eplb_config: null}}}
  source: vllm-ascend's platform.py and ascend_config.py
  en:
    title: Expert load balancing (EPLB) cannot be used with this launch
    cause: It works for some MoE models only. It needs expert parallelism, DYNAMIC_EPLB=true, and an expert map and a count of experts that fit the ranks.
    fix: Remove dynamic_eplb and expert_map_path from --additional-config, and vLLM's --enable-eplb; or supply what the message asks for, with a release that balances this model.
  zh:
    title: 当前启动配置无法使用专家负载均衡（EPLB）
    cause: 它只支持部分 MoE 模型，且需要专家并行、DYNAMIC_EPLB=true，以及与 rank 数相符的专家映射和专家数。
    fix: 从 --additional-config 中去掉 dynamic_eplb 和 expert_map_path，并去掉 vLLM 的 --enable-eplb；或按报错补齐配置，并使用支持该模型的版本。
- id: speculation-refused
  match:
  - "Unsupported speculative method"
  - "Unknown speculative decoding method"
  - "Speculative decoding with draft model is not supported"
  - "was provided but without speculative model"
  - "must be divisible by n_predict"
  - "should have the same vocabulary size"
  - "decode_threshold exceeded"
  - "Eagle3 is only supported for"
  - "does not support EAGLE3 interface"
  not_in_warnings: true
  change: {flags: {speculative-config: null}}
  source: vLLM's SpeculativeConfig; vllm-ascend's attention
  en:
    title: This speculative decoding does not fit the model or the release
    cause: The method must exist in this release, the weights must have the MTP layer or a matching draft model, and attention takes at most 15 drafts.
    fix: Copy --speculative-config from the model's tutorial for your release, lower num_speculative_tokens, or remove the flag.
  zh:
    title: 投机解码配置与模型或版本不符
    cause: 该方法必须被当前版本支持，权重中须有 MTP 层或配套的草稿模型，且注意力最多支持 15 个草稿 token。
    fix: 按对应版本的模型教程设置 --speculative-config，调低 num_speculative_tokens，或去掉该参数。
- id: pipeline-unsupported
  match: ["Pipeline parallelism is not supported for this model"]
  not_in_warnings: true
  source: vLLM's ModelConfig
  en:
    title: The model, or its draft model, does not support pipeline parallelism
    cause: Its code cannot be split into stages.
    fix: Remove --pipeline-parallel-size and use tensor or data parallelism, or try without --speculative-config.
  zh:
    title: 模型或其草稿模型不支持流水线并行
    cause: 其代码无法切分为多个阶段。
    fix: 去掉 --pipeline-parallel-size，改用张量并行或数据并行；或尝试去掉 --speculative-config。
- id: v0-engine-removed
  match: ["does not support V0 engine", "VLLM_USE_V1=1 is not supported with", "but envs.VLLM_USE_V1="]
  not_in_warnings: true
  change: {env: {VLLM_USE_V1: null}}
  source: vllm-ascend's platform.py and ascend_config.py
  en:
    title: The launch asks for vLLM's V0 engine, or for something that only V0 had
    cause: VLLM_USE_V1 is set against the engine in use, or an option makes vLLM fall back to V0.
    fix: Run `unset VLLM_USE_V1`, and remove the option that the log names.
  zh:
    title: 启动配置要求 vLLM 的 V0 引擎，或仅 V0 支持的功能
    cause: VLLM_USE_V1 与实际使用的引擎矛盾，或某个选项使 vLLM 回退到 V0。
    fix: 执行 `unset VLLM_USE_V1`，并去掉日志中提到的选项。
- id: parser-refused
  match:
  - "invalid tool call parser"
  - "invalid reasoning parser"
  - "--enable-auto-tool-choice requires"
  - "parser could not locate ...token"
  - "-parser: invalid choice"
  - "Reasoning parser '...{verb:' not found}"
  - "Tool parser '...{verb:' not found}"
  not_in_warnings: true
  source: vLLM's API server
  en:
    title: The tool or reasoning parser does not fit this release or this model
    cause: Its name is missing or unknown to this vLLM, or the tokenizer lacks its special tokens.
    fix: Set --tool-call-parser and --reasoning-parser as the model's tutorial does, with the release that it names, which may be a newer one; or remove the flag.
  zh:
    title: 工具或推理解析器与当前版本或模型不符
    cause: 未指定解析器、当前 vLLM 不认识其名称，或 tokenizer 缺少它需要的特殊 token。
    fix: 按模型教程设置 --tool-call-parser 和 --reasoning-parser，并使用教程指定的版本（可能更新）；或去掉该参数。
- id: main-not-guarded
  match: ["An attempt has been made to start a new process before"]
  source: Python's multiprocessing
  en:
    title: The script builds the engine again in each worker
    cause: Spawned workers import the script anew.
    fix: Put the code that creates the LLM under `if __name__ == "__main__":`.
  zh:
    title: 脚本在每个 worker 中又创建了一次引擎
    cause: 以 spawn 方式启动的 worker 会重新导入脚本。
    fix: 把创建 LLM 的代码放到 `if __name__ == "__main__":` 之下。
- id: memory-changed-while-profiling
  match: ["Error in memory profiling", "Sleep mode can only be used for one instance", "Memory usage increased after sleeping"]
  certainty: inferred
  not_in_warnings: true
  source: vllm-ascend's worker
  en:
    title: Something else changed the card's memory while the engine measured it
    cause: Another process or another instance shares this NPU, or an earlier server was still ending.
    fix: Give each instance its own cards with ASCEND_RT_VISIBLE_DEVICES, or start them one after another. `ascend soc` shows who holds memory.
  zh:
    title: 引擎测量显存期间，显存被其他程序改变
    cause: 另一个进程或实例共用了这张 NPU，或旧服务尚未完全退出。
    fix: 用 ASCEND_RT_VISIBLE_DEVICES 给每个实例分配各自的卡，或依次启动。`ascend soc` 可显示显存的占用者。
- id: sleep-with-expandable-segments
  match: ["Expandable segments are not compatible with memory pool"]
  not_in_warnings: true
  source: vllm-ascend's camem.py
  en:
    title: Sleep mode cannot be used with expandable segments
    cause: Sleep mode has a memory pool of its own.
    fix: Take expandable_segments:True out of PYTORCH_NPU_ALLOC_CONF, or remove --enable-sleep-mode.
  zh:
    title: 休眠模式不能与 expandable segments 同时使用
    cause: 休眠模式使用自己的内存池。
    fix: 从 PYTORCH_NPU_ALLOC_CONF 中去掉 expandable_segments:True，或去掉 --enable-sleep-mode。
- id: host-memory-exhausted
  match: ["the node running low on memory", "killed due to memory pressure", "OOMKilled", "Out of memory: Killed process", "cgroup out of memory"]
  unless: ["\"OOMKilled\": false"]
  source: the messages of Linux, Kubernetes and Ray
  en:
    title: A process was killed because the host's memory ran out
    cause: This is the host's RAM or the container's limit, not the NPU's. If it takes hours, a cache or a leak is growing.
    fix: Raise the limit, or lower --swap-space, --mm-processor-cache-gb and the size of any KV pool or offload. Watch the processes' RSS to find one that grows.
  zh:
    title: 主机内存耗尽，进程被杀死
    cause: 耗尽的是主机内存或容器配额，而不是 NPU 显存。若运行数小时后才出现，说明有缓存或泄漏在增长。
    fix: 调高内存配额，或调低 --swap-space、--mm-processor-cache-gb 以及 KV 池或卸载的大小。观察各进程的 RSS，找出持续增长者。
exceptions:
- id: engine-config-not-set
  error: 'Current vLLM config is not set|Ascend config is not initialized|Forward context is not set'
  blame: install
  certainty: inferred
  source: vLLM's and vllm-ascend's global configuration
  en:
    title: "Code read the engine's configuration before it was set: {error}"
    cause: vllm-ascend does not match this vLLM, or a test or a trainer uses a layer outside the engine.
    fix: Install a matching pair of vLLM and vllm-ascend. In your own code, call init_ascend_config first and build layers inside set_current_vllm_config.
  zh:
    title: 代码在引擎配置设置之前就读取了它：{error}
    cause: vllm-ascend 与当前 vLLM 不配套，或测试、训练框架在引擎之外使用了某一层。
    fix: 安装配套的 vLLM 和 vllm-ascend。在自己的代码中，请先调用 init_ascend_config，并在 set_current_vllm_config 中创建各层。
- id: request-too-long
  error: 'maximum context length is \d+|longer than the maximum model length|is too large: \d+\. This model|exceeds the pre-allocated encoder cache|At most \d+ \w+\(s\) may be provided'
  blame: request
  features: false
  source: vLLM's checks of a request
  en:
    title: "A request is larger than the server allows: {error}"
    cause: The prompt and max_tokens together, or the request's media, pass a limit of the launch. The server goes on.
    fix: Send less, or raise --max-model-len, or for media --limit-mm-per-prompt and --max-num-batched-tokens.
  zh:
    title: 请求超过了服务的限制：{error}
    cause: prompt 与 max_tokens 之和，或请求中的多模态数据，超过了启动时的限制。服务本身不受影响。
    fix: 减小请求，或调高 --max-model-len；多模态数据则调高 --limit-mm-per-prompt 和 --max-num-batched-tokens。
- id: lora-adapter-refused
  error: 'greater than max_lora_rank|expected target modules in|does not support LoRA yet|No supported LoRA modules|only supports modules_to_save|does not yet support DoRA|No adapter found for'
  blame: launch
  features: false
  source: vLLM's LoRA loader
  en:
    title: "The LoRA adapter cannot be used: {error}"
    cause: Its rank, its target modules or its files do not fit the launch or the model.
    fix: Check its path and raise --max-lora-rank to its rank. Otherwise merge it into the weights, and start without --enable-lora.
  zh:
    title: 无法使用该 LoRA 适配器：{error}
    cause: 它的秩、目标模块或文件与启动配置或模型不符。
    fix: 检查路径，并把 --max-lora-rank 调到它的秩。否则请把它合并进权重，并去掉 --enable-lora。
- id: state-cache-too-small
  error: 'exceeds available Mamba cache blocks'
  blame: launch
  features: false
  source: vLLM's check of capture sizes
  en:
    title: "A hybrid model's cache has fewer blocks than --max-num-seqs: {error}"
    cause: Each running request keeps its state in a block of its own.
    fix: Lower --max-num-seqs to the number in the message, or raise --gpu-memory-utilization.
  zh:
    title: 混合模型的缓存 block 数少于 --max-num-seqs：{error}
    cause: 每个运行中的请求都需要一个 block 保存状态。
    fix: 将 --max-num-seqs 调到报错中的数值，或调高 --gpu-memory-utilization。
- id: step-not-finished
  error: 'State error: sample_tokens\(\) must be called'
  blame: engine
  features: false
  suspects: [async-scheduling, pipeline-parallel, speculation]
  certainty: inferred
  source: vllm-ascend's model runner
  en:
    title: "A step began before the last one was sampled: {error}"
    cause: Usually the last step failed on this worker, and its error stands above. Otherwise the scheduler overlapped two steps that this launch cannot overlap.
    fix: Look for an earlier error of the same worker.
  zh:
    title: 上一步尚未采样，新的一步就开始了：{error}
    cause: 通常是上一步已在该 worker 上失败，其错误在上方；否则是调度器重叠了当前配置无法重叠的两步。
    fix: 查找同一 worker 更早的错误。
- id: card-unhealthy
  error: 'NPU card health status is not OK|query NPU card \S+ fail'
  blame: host
  features: false
  certainty: inferred
  source: vllm-ascend's worker
  en:
    title: "The engine's health check of an NPU failed: {error}"
    cause: npu-smi reports an alarm for the card, or gives no answer.
    fix: Read `npu-smi info -t health -i N`, run `ascend doctor` on the host, and move the server to another card.
  zh:
    title: 引擎对 NPU 的健康检查失败：{error}
    cause: npu-smi 报告该卡有告警，或没有应答。
    fix: 查看 `npu-smi info -t health -i N`，在主机上运行 `ascend doctor`，并把服务迁到其他卡上。
