# Log signatures: model types, weight formats and model files that a chip or a release cannot use.
version: 1
signatures:
- id: model-type-unknown
  match: ["has model type `{type}` but Transformers", "Transformers does not recognize this architecture"]
  certainty: inferred
  not_in_warnings: true
  source: transformers' AutoConfig
  en:
    title: This vLLM and transformers do not know the model type[[ {type}]]
    cause: The model is newer than the installed packages.
    fix: Use the vllm-ascend release or image that the model's tutorial names. Upgrading transformers alone is enough only if vLLM already has the model; one with its own code needs --trust-remote-code.
  zh:
    title: 当前的 vLLM 和 transformers 不认识该模型类型[[ {type}]]
    cause: 模型比已安装的软件包新。
    fix: 使用该模型教程指定的 vllm-ascend 版本或镜像。只有 vLLM 已支持该模型时，单独升级 transformers 才有效；自带代码的模型需要 --trust-remote-code。
- id: architecture-unsupported
  match:
  - "Model architectures ['{architecture}'...are not supported for now"
  - "are not supported for now. Supported architectures"
  - "has no vLLM implementation...not compatible"
  - "The Transformers implementation of ... is not compatible with vLLM"
  - "is not a registered model in the Transformers library"
  - "No model architectures are specified"
  - "{architecture} was supported in vLLM until {last}"
  - "was supported in vLLM until"
  - "is not supported in-tree anymore"
  not_in_warnings: true
  source: vLLM's model registry
  en:
    title: "This vLLM has no code for the model's architecture[[: {architecture}]]"
    cause: The name under `architectures` in config.json is not in this release's registry.
    fix: "[[vLLM dropped it after {last}, so use that release or an older one. ]]Use the vllm-ascend release or image that the model's tutorial names; the support matrix lists the models. Check that config.json is the model's own."
  zh:
    title: 当前 vLLM 不支持该模型结构[[：{architecture}]]
    cause: config.json 中 `architectures` 的名称不在本版本的注册表中。
    fix: "[[vLLM 在 {last} 之后移除了它，请使用该版本或更早的版本。]]使用该模型教程指定的 vllm-ascend 版本或镜像，支持矩阵列出了可用的模型。并确认 config.json 是模型自带的。"
- id: model-code-not-trusted
  match: ["contains custom code which must be executed", "requires you to execute custom code", "requires you to execute the configuration file"]
  not_in_warnings: true
  source: transformers' loader of model code
  en:
    title: The model needs its own Python code
    cause: The installed transformers has no class for it, and runs the model's files only when told to.
    fix: If you trust the model's source, add --trust-remote-code.
  zh:
    title: 模型需要运行自带的 Python 代码
    cause: 已安装的 transformers 没有对应的类，且未经允许不会运行模型自带的文件。
    fix: 若信任模型来源，请加上 --trust-remote-code。
- id: model-config-unusable
  match:
  - "Could not detect config format"
  - "Unrecognized model in ...model_type"
  - "No supported config format found"
  - "Found conflicts between 'rope_type"
  - "rope_scaling should have a"
  - "rope_parameters should have a"
  - "`rope_scaling` must be a dictionary"
  - "Unknown RoPE scaling type"
  - "The text_config extracted from the model config does not have"
  - "Invalid type of HuggingFace config"
  certainty: inferred
  not_in_warnings: true
  source: vLLM's and transformers' readers of config.json
  en:
    title: The model's config.json is missing, or cannot be read by this release
    cause: The path is not the folder that holds it, it was edited, or another version of transformers wrote it.
    fix: Give the folder with config.json, restore the model's own file, check --hf-overrides, and use the transformers and the release that the model's tutorial names.
  zh:
    title: 模型的 config.json 缺失，或当前版本无法解析
    cause: 路径不是它所在的目录、文件被改动过，或它由其他版本的 transformers 生成。
    fix: 指定 config.json 所在目录，恢复模型自带的文件，检查 --hf-overrides，并使用模型教程指定的 transformers 和版本。
- id: tokenizer-unusable
  match:
  - "Tokenizer class {name} does not exist or is not currently imported"
  - "Tokenizer class {name} is not currently imported"
  - "t instantiate the backend tokenizer"
  - "did not match any variant of untagged enum"
  - "Can't load tokenizer for"
  - "Failed to load the tokenizer"
  - "to build an AutoTokenizer"
  - "Unrecognized processing class in"
  - "Unrecognized image processor in"
  - "Can't load image processor for"
  - "Can't load feature extractor for"
  - "Failed to load the processor"
  certainty: inferred
  not_in_warnings: true
  survivable: true
  source: vllm-ascend's model tutorials; transformers' loaders
  en:
    title: "The model's tokenizer or processor cannot be loaded[[: {name}]]"
    cause: Its files are missing, as is common beside quantized weights, or they were saved by a newer transformers.
    fix: Install the transformers and tokenizers that the model asks for (TokenizersBackend needs transformers 5), copy the tokenizer and preprocessor files from the original model, and add --trust-remote-code if it has its own.
  zh:
    title: 无法加载模型的 tokenizer 或 processor[[：{name}]]
    cause: 相关文件缺失（量化权重目录中很常见），或由更新的 transformers 保存。
    fix: 安装模型要求的 transformers 和 tokenizers（TokenizersBackend 需要 transformers 5），从原始模型拷贝 tokenizer 和 preprocessor 文件；若模型自带代码，请加上 --trust-remote-code。
- id: vocabulary-not-downloaded
  match: ["error downloading or loading vocab file"]
  source: vllm-ascend's tutorial for gpt-oss
  en:
    title: gpt-oss cannot download its tiktoken vocabulary
    cause: openai_harmony fetches it at start-up, and this host cannot reach it.
    fix: Download o200k_base.tiktoken and cl100k_base.tiktoken elsewhere, and name their folder in TIKTOKEN_ENCODINGS_BASE.
  zh:
    title: gpt-oss 无法下载 tiktoken 词表
    cause: openai_harmony 在启动时下载词表，而本机无法访问。
    fix: 在别处下载 o200k_base.tiktoken 和 cl100k_base.tiktoken，并用 TIKTOKEN_ENCODINGS_BASE 指定其目录。
- id: quantization-unsupported
  match:
  - "{method} quantization is currently not supported in"
  - "Unknown quantization method: {method}"
  - "The quantization method {method} is not supported for the current"
  - "Ascend hardware {does:do[es]+} not support ...get_min_capability"
  - "'_C' object has no attribute '{kernel:(?:awq|gptq|ggml|marlin|cutlass)[a-z_0-9]*}'"
  not_in_warnings: true
  source: "@faq; vllm-ascend's platform.py"
  en:
    title: "This release cannot run the weights' quantization format on an NPU[[: {method}]]"
    cause: Formats for GPUs, such as AWQ, GPTQ, GGUF and bitsandbytes, have no kernels here. vllm-ascend reads ModelSlim weights and some compressed-tensors ones.
    fix: Use the bf16 weights, or W8A8 or W4A8 ones made by ModelSlim with `--quantization ascend`. If you converted them, remove the old quantization_config from config.json.
  zh:
    title: 当前版本无法在 NPU 上运行该量化格式[[：{method}]]
    cause: AWQ、GPTQ、GGUF、bitsandbytes 等面向 GPU 的格式在这里没有算子。vllm-ascend 支持 ModelSlim 权重和部分 compressed-tensors 权重。
    fix: 使用 bf16 权重，或 ModelSlim 生成的 W8A8、W4A8 权重并加上 `--quantization ascend`。若权重是转换而来，请删除 config.json 中旧的 quantization_config。
- id: quantization-flag-differs
  match: ["Quantization method specified in the model config ({own}) does not match", "Quantization method specified in the model config"]
  not_in_warnings: true
  source: vLLM's ModelConfig
  en:
    title: --quantization contradicts the model's config.json[[, which says {own}]]
    cause: "`--quantization ascend` is only for ModelSlim weights. Converted weights may also keep the quantization_config of their source."
    fix: Remove --quantization. If the folder has a quant_model_description.json, keep the flag and delete quantization_config from config.json.
  zh:
    title: --quantization 与模型的 config.json 矛盾[[（其中为 {own}）]]
    cause: "`--quantization ascend` 只适用于 ModelSlim 权重。转换后的权重也可能保留了原始的 quantization_config。"
    fix: 去掉 --quantization。若目录中有 quant_model_description.json，则保留该参数，并删除 config.json 中的 quantization_config。
- id: quantization-description-missing
  match: ["ModelSlim Quantization Config Not Found", "ModelSlim quantization config not found", "Cannot find the config file for ascend"]
  change: {flags: {quantization: null}}
  source: vllm-ascend's modelslim_config.py
  en:
    title: --quantization ascend is set, but the weights have no quant_model_description.json
    cause: The flag does not quantize a model. It reads weights that ModelSlim has quantized.
    fix: Remove --quantization, or give the folder of ModelSlim weights with that file.
  zh:
    title: 设置了 --quantization ascend，但权重中没有 quant_model_description.json
    cause: 该参数不会量化模型，只用于读取 ModelSlim 量化好的权重。
    fix: 去掉 --quantization，或指定带有该文件的 ModelSlim 权重目录。
- id: quantization-scheme-unsupported
  match:
  - "vLLM Ascend doesn't support {scheme:[^ ]+} for"
  - "vLLM Ascend only supports following quant types"
  - "No compressed-tensors compatible"
  - "Only Unquant and W8A8 is supported"
  - "Unsupported weight strategy"
  - "Detected some but not all shards of"
  - "are quantized with same quant type"
  - "has different quantization type"
  not_in_warnings: true
  source: vllm-ascend's quantization package
  en:
    title: "This release cannot use the way in which a layer is quantized[[: {scheme}]]"
    cause: Each release and chip has kernels for some schemes and layers only, and the parts of a fused layer must be quantized alike. Weights made for MindIE or for GPUs often differ.
    fix: Use the quantized weights that the model's tutorial names for your chip, or the bf16 ones, or a newer vllm-ascend.
  zh:
    title: 当前版本不支持某一层的量化方式[[：{scheme}]]
    cause: 每个版本和芯片只支持部分量化方案和层类型，且融合层的各部分必须采用相同的量化。为 MindIE 或 GPU 制作的权重常常不满足。
    fix: 使用模型教程为本芯片指定的量化权重或 bf16 权重，或升级 vllm-ascend。
- id: not-on-310p
  match:
  - "{part:[A-Z][A-Za-z ]+} is not supported for 310P"
  - "{part:[A-Z][A-Za-z ]+} is not supported on 310P"
  - "is not supported for 310P"
  - "is not available on 310P"
  not_in_warnings: true
  certainty: inferred
  source: vllm-ascend's _310p package
  en:
    title: "The 310P does not support this model or feature[[: {part}]]"
    cause: It has no kernels for MLA or sparse attention (DeepSeek and its kin), KV transfer or expert parallelism, among others.
    fix: Turn off the feature that the message names, choose a model that the 310P guide lists, or use an A2 or A3.
  zh:
    title: 310P 不支持该模型或功能[[：{part}]]
    cause: 它不支持 MLA 和稀疏注意力（DeepSeek 等模型）、KV 传输、专家并行等。
    fix: 关闭报错中的功能，选用 310P 指南列出的模型，或改用 A2、A3。
- id: dtype-refused
  match:
  - "The model type ... does not support float16"
  - "is not supported for quantization method"
  - "only supports data types: torch.float16 and torch.bfloat16"
  not_in_warnings: true
  source: vLLM's ModelConfig
  en:
    title: The model or its quantization does not work in this dtype
    cause: The engine refuses the --dtype, or the one in config.json.
    fix: Pass a --dtype that the message lists. A model that needs bfloat16 cannot run on a 310P.
  zh:
    title: 模型或其量化方式不支持该数据类型
    cause: 引擎拒绝了 --dtype 或 config.json 中的数据类型。
    fix: 使用报错中列出的 --dtype。需要 bfloat16 的模型无法在 310P 上运行。
- id: block-size-unsupported
  match: ["No common block size for {size:[0-9]+}", "No common block size for"]
  certainty: inferred
  not_in_warnings: true
  change: {flags: {block-size: 128}}
  source: vLLM's choice of a kernel's block size
  en:
    title: "The attention kernels do not take this block size[[: {size}]]"
    cause: "Ascend's paged attention works on blocks of 128 tokens, and the KV cache's block size is no multiple of that."
    fix: "Give `--block-size 128`. For a hybrid or a draft model, use the release and the block size of its tutorial."
  zh:
    title: "attention 算子不支持该 block size[[：{size}]]"
    cause: "Ascend 的 paged attention 以 128 个 token 为一个 block，而 KV cache 的 block size 不是它的倍数。"
    fix: "使用 `--block-size 128`。混合模型或草稿模型请使用其教程中的版本和 block size。"
- id: cache-layout-unsupported
  match:
  - "The page size of the layer is not divisible"
  - "Cannot align ssm_page_size"
  - "failed to convert the KV cache specs to one unified type"
  - "Non-uniform page sizes"
  - "Some layers are not correctly initialized"
  - "Some layers are not assigned to any group"
  - "Unknown KV cache spec type"
  certainty: inferred
  not_in_warnings: true
  suspects: [speculation, kv-transfer]
  source: vLLM's kv_cache_utils.py
  en:
    title: The model's layers cannot share one layout of the KV cache
    cause: A hybrid model, or a draft model, has layers with caches of different sizes, and this release cannot align them with these settings.
    fix: Remove --block-size, --kv-cache-dtype and the Mamba cache flags, try without speculative decoding or the KV connector, and use the release that the model's tutorial names.
  zh:
    title: 模型各层无法共用一种 KV cache 布局
    cause: 混合模型或草稿模型各层的缓存大小不同，当前版本在这些设置下无法对齐。
    fix: 去掉 --block-size、--kv-cache-dtype 和 Mamba 缓存参数，尝试关闭投机解码或 KV 连接器，并使用模型教程指定的版本。
exceptions:
- id: model-class-not-importable
  error: 'failed to be inspected|Error in (?:inspecting|loading) model architecture'
  blame: install
  features: false
  certainty: inferred
  source: vLLM's model registry
  en:
    title: "vLLM could not import the model's code: {error}"
    cause: It imports the model in a child process, whose own error is logged above. Usually vLLM, vllm-ascend, transformers, torchvision or Triton do not match, or CANN is not sourced.
    fix: Read the first traceback of the log, and run `ascend doctor` on the host to check the versions. Use the image that the model's tutorial names, with its own transformers.
  zh:
    title: vLLM 无法导入模型代码：{error}
    cause: 模型是在子进程中导入的，子进程的错误记录在上方。常见原因是 vLLM、vllm-ascend、transformers、torchvision 或 Triton 版本不配套，或没有 source CANN。
    fix: 查看日志中的第一个调用栈，并在主机上运行 `ascend doctor` 检查版本。请使用模型教程指定的镜像及其自带的 transformers。
- id: chat-template-unusable
  error: 'default chat template is no longer allowed|jinja2\.exceptions|^TemplateError|while applying chat template|chat_template is not set'
  blame: model
  features: false
  certainty: inferred
  source: vLLM's renderer of chats
  en:
    title: "The chat template is missing, or refuses the messages: {error}"
    cause: A base model has none, quantized weights often lack chat_template.jinja, and a template may demand an order of roles.
    fix: Copy the template from the original model or give --chat-template, and send the messages in the form that it asks for.
  zh:
    title: 对话模板缺失，或不接受这些消息：{error}
    cause: 基础模型没有模板，量化权重常缺少 chat_template.jinja，模板也可能对角色顺序有要求。
    fix: 从原始模型拷贝模板或用 --chat-template 指定，并按模板要求的格式发送消息。
- id: media-placeholders-differ
  error: 'Failed to apply prompt replacement|Expected there to be \d+ (?:prompt|\w+ items)|multimodal tokens to \d+ placeholders|Failed to apply \w+Processor|Mismatch in `?\w+`? token count'
  blame: model
  certainty: inferred
  source: vLLM's multimodal processor
  en:
    title: "The prompt's placeholders do not fit its images, audio or video: {error}"
    cause: The chat template, the processor's files or the version of transformers is not the model's own, or the prompt was truncated or lacks its placeholder tokens.
    fix: Send the media by the chat API, and use the model's own template and preprocessor files with the transformers that its tutorial names. Try a smaller image.
  zh:
    title: prompt 中的占位符与图片、音频或视频不对应：{error}
    cause: 对话模板、processor 文件或 transformers 版本与模型不配套，或 prompt 被截断、缺少占位 token。
    fix: 通过 chat 接口发送多模态数据，使用模型自带的模板和 preprocessor 文件以及教程指定的 transformers，并尝试更小的图片。
- id: optional-package-missing
  error: 'Please install (?:vllm\[\w+\]|scipy|Ray)|is required for suffix decoding|requires the following packages that were not found|requires the \w+ library but it was not found|Please install modelscope'
  blame: install
  features: false
  source: "@faq"
  en:
    title: "This model or feature needs a package that is not installed: {error}"
    cause: It is optional, so neither the wheel nor the image brings it.
    fix: Install what the message names, without letting pip replace torch or vLLM. For audio, that is librosa and soundfile.
  zh:
    title: 该模型或功能需要一个未安装的包：{error}
    cause: 它是可选依赖，wheel 和镜像都不自带。
    fix: 安装报错中的包，注意不要让 pip 替换 torch 或 vLLM。音频功能需要 librosa 和 soundfile。
- id: dtypes-differ
  error: 'expected scalar type \w+ but found|(?:must|to) have the same dtype|Input type \(.*\) and \w+ type .* should be the same|Index put requires the source and destination dtypes'
  blame: engine
  certainty: inferred
  source: torch's checks of dtypes
  en:
    title: "Two tensors have different dtypes[[, in {feature}]]: {error}"
    cause: A part of the model, such as a draft model, an adapter, an encoder or a cache, keeps its own dtype and does not follow --dtype.
    fix: Use the dtype of the model's config.json where the chip has it, and leave the caches' dtypes at their defaults. On a 310P, set float16 in every config.json.
  zh:
    title: 两个张量的数据类型不一致[[（{feature}）]]：{error}
    cause: 模型的某一部分（草稿模型、适配器、编码器或缓存）保留了自己的数据类型，没有跟随 --dtype。
    fix: 芯片支持时请使用模型 config.json 中的数据类型，并保持各缓存的数据类型为默认值。310P 上请把所有 config.json 都设为 float16。
- id: tensors-on-two-npus
  error: 'on the same device.*npu:\d+.*npu:\d+'
  blame: launch
  features: false
  certainty: inferred
  source: the message itself
  en:
    title: "One process has tensors on two NPUs: {error}"
    cause: "The engine makes its buffers on the process's current NPU, and was given another, as when a trainer puts it on a spare card."
    fix: "Give the engine a process of its own, and choose its card with ASCEND_RT_VISIBLE_DEVICES before that process starts."
  zh:
    title: "同一进程的张量位于两张 NPU 上：{error}"
    cause: 引擎在进程的当前 NPU 上创建缓冲区，却被指定了另一张卡，例如训练框架把它放在空闲卡上时。
    fix: 让引擎使用独立的进程，并在该进程启动前用 ASCEND_RT_VISIBLE_DEVICES 选卡。
- id: devices-differ
  error: 'Expected all tensors to be on the same device|Expected NPU tensor|can''t convert npu:\d+ device type'
  blame: engine
  certainty: inferred
  source: torch's checks of devices
  en:
    title: "A tensor is on the host where the NPU needs it, or the reverse[[, in {feature}]]: {error}"
    cause: The model's code did not move it. That is common for an encoder's position tables, a draft model's buffers and offloaded weights.
    fix: Remove --cpu-offload-gb if it is set, and use the release that the model's tutorial names.
  zh:
    title: 张量所在的设备不对（主机或 NPU）[[（{feature}）]]：{error}
    cause: 模型代码没有搬运它，常见于编码器的位置表、草稿模型的缓冲区以及被卸载的权重。
    fix: 若设置了 --cpu-offload-gb 请去掉，并使用模型教程指定的版本。
