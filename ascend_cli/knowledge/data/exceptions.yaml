# Kinds of failure that no signature knows, told by the form of their tracebacks. The first that fits is taken.
# `ExceptionKind` in schema.py explains the keys. The wording may also use {error}, {feature}, {model} and {pair}.
version: 1
advice:
- id: feature-failure
  certainty: inferred
  source: &traceback the log's traceback
  en:
    title: "A failure in {feature}: {error}"
    cause: "[[torch_npu classes it as {kind}.]]"
    fix: &bisect "To search the operators, graph modes and settings automatically: `ascend bisect --recipe YOUR_SCRIPT` or `ascend bisect {model} -- YOUR_VLLM_FLAGS`"
  zh:
    title: "{feature}出错：{error}"
    cause: "[[torch_npu 将其归类为 {kind}。]]"
    fix: &bisect_zh "要自动排查算子、图模式和各项设置：`ascend bisect --recipe 你的启动脚本` 或 `ascend bisect {model} -- 你的vLLM参数`"
- id: stack-dump
  severity: warning
  certainty: inferred
  source: the dump of stacks
  en:
    title: "The dumped stack[[ of {process}]] stands in {place}[[, which belongs to {feature}]]"
    cause: "One dump does not prove a hang; the same stack a minute later does.[[ Most other processes stand in {others}, and probably wait for this one.]]"
    fix: *bisect
  zh:
    title: "调用栈显示[[ {process} ]]停在 {place}[[，属于{feature}]]"
    cause: "一次转储不能证明卡死；一分钟后调用栈不变才能证明。[[其他多数进程停在 {others}，可能正在等待它。]]"
    fix: *bisect_zh
exceptions:
- id: cause-not-shown
  error: '^\S*(?:EngineDeadError|RuntimeError|Exception): .*(?:See (?:root cause|stack trace)|Engine process failed)|died unexpectedly|main process disappeared|(?:Async|MQ)EngineDeadError|^EngineCore (?:failed to start|encountered a fatal)|^WorkerProc (?:hit an|failed to)|^(?:BrokenPipe|EOF|ConnectionReset)Error|ActorDiedError|Engine process .{0,20}died|died, exit code: -?(?!9|11|6)\d|^RuntimeError: cancelled|cannot schedule new futures|No such file or directory: ./psm_'
  blame: unknown
  symptom: true
  certainty: unresolved
  source: *traceback
  en:
    title: "A process of the engine died, and the log lacks its own error: {error}"
    cause: This line only echoes another process's failure. Where that one printed nothing, it was killed, most often for lack of host memory, or it crashed in native code.
    fix: Give `ascend doctor` the whole log of every node, and ~/ascend/log. Look in `dmesg -T` for the OOM killer, and run `ascend doctor` on the host to rule out the installation.
  zh:
    title: "引擎的某个进程已退出，但日志中没有它自己的错误：{error}"
    cause: 这一行只是其他进程故障的回声。若该进程没有任何输出，则多半是因主机内存不足被杀，或在原生代码中崩溃。
    fix: 请把每个节点的完整日志和 ~/ascend/log 交给 `ascend doctor`。用 `dmesg -T` 查看是否触发 OOM killer，并在主机上运行 `ascend doctor` 排除安装问题。
- id: interrupted
  error: '^KeyboardInterrupt'
  blame: unknown
  certainty: unresolved
  source: *traceback
  en:
    title: "The program was interrupted from outside: {error}"
    cause: Ctrl-C or a signal stopped it. The stack shows only where it was at that moment.
    fix: If it seemed to hang, take `py-spy dump --pid PID` of each worker next time, and give the dumps to `ascend doctor`. If nobody stopped it, look at the timeouts of its probes or its scheduler.
  zh:
    title: "程序被外部中断：{error}"
    cause: 它被 Ctrl-C 或信号终止。调用栈只表明当时执行到的位置。
    fix: 若当时像是卡住，下次请对每个 worker 执行 `py-spy dump --pid PID`，并把输出交给 `ascend doctor`。若无人手动终止，请检查探针或调度系统的超时设置。
- id: served-name-differs
  error: 'The model `[^`]*` does not exist'
  blame: request
  features: false
  source: &message the message itself
  en:
    title: "The request names a model that the server does not serve: {error}"
    fix: Send the name that `curl URL/v1/models` lists, or start the server with that --served-model-name.
  zh:
    title: "请求中的模型名不是服务所提供的：{error}"
    fix: 使用 `curl URL/v1/models` 列出的名称，或在启动时用 --served-model-name 指定该名称。
- id: media-not-fetched
  error: 'UnidentifiedImageError|image file is truncated|DecompressionBomb|Could not open video|LibsndfileError|allowed-local-media-path|URL must be either a HTTP|Incorrect padding|Invalid base64|"message": ?"(?:Response payload is not|Cannot connect to host|\d{3}, message=)|Client(?:Response|Connector\w*)Error.*\.(?:png|jpe?g|mp4|wav)'
  features: false
  blame: request
  certainty: inferred
  source: *message
  en:
    title: "The server cannot fetch or decode a request's image, video or audio: {error}"
    cause: "The server itself downloads each media URL. It cannot reach that host, or the data is cut or of another format."
    fix: "Send the media as base64, or as a local file with --allowed-local-media-path. Check the URL and the proxy from inside the container, and raise VLLM_IMAGE_FETCH_TIMEOUT."
  zh:
    title: "服务端无法获取或解码请求中的图像、视频或音频：{error}"
    cause: "媒体 URL 由服务端自行下载。它访问不到该主机，或数据不完整、格式不符。"
    fix: "改用 base64，或配合 --allowed-local-media-path 使用本地文件。在容器内检查 URL 和代理，并调大 VLLM_IMAGE_FETCH_TIMEOUT。"
- id: route-not-served
  error: 'Error code: 40[45]|detail["'']: ?["''](?:Not Found|Method Not Allowed)|does not support \w+(?: \w+)? API|^KeyError: ''(?:choices|usage)'''
  features: false
  blame: request
  certainty: inferred
  source: *message
  en:
    title: "The server does not answer this request at that route: {error}"
    cause: "The URL or the model's name is wrong, or the model was started for another task, such as generation in place of embedding."
    fix: "Print the whole answer. Compare the URL, with its /v1, and the name with `curl URL/v1/models`. For embedding or reranking, give the --runner and --hf-overrides of the model's tutorial."
  zh:
    title: "服务端不在该路径上处理此请求：{error}"
    cause: "URL 或模型名有误，或模型是按其他任务启动的（例如按生成而非向量任务）。"
    fix: "打印完整响应，并对照 `curl URL/v1/models` 检查 URL（含 /v1）和模型名。向量或重排模型请按教程设置 --runner 和 --hf-overrides。"
- id: seen-by-a-client
  error: '^openai\.(?:InternalServer|APIConnection|APITimeout|API)Error|ClientPayloadError|ServerDisconnectedError|"type": ?"Internal ?Server ?Error"'
  blame: unknown
  symptom: true
  certainty: unresolved
  source: *message
  en:
    title: "A client lost its answer, and only the server's log tells why: {error}"
    cause: The engine failed or hung during the request, or a proxy in between gave up.
    fix: Give `ascend doctor` the server's log, and run `ascend probe --url URL`.
  zh:
    title: "客户端没有收到完整回答，原因只能从服务端日志得知：{error}"
    cause: 引擎在处理该请求时出错或卡住，或中间的代理已超时。
    fix: 请把服务端日志交给 `ascend doctor`，并运行 `ascend probe --url URL`。
- id: request-rejected
  error: '"type": ?"BadRequest(?:Error)?"|"code": ?4(?:00|22)\b|^openai\.BadRequestError'
  blame: request
  certainty: inferred
  source: *message
  en:
    title: "The server rejected a request: {error}"
    cause: "The request asks for more than the launch allows, or for something that this model does not do."
    fix: "Change the request as the message says, or start the server with the flag or the limit that it names."
  zh:
    title: "服务拒绝了请求：{error}"
    cause: "请求超出了启动参数允许的范围，或要求了该模型不具备的功能。"
    fix: "按报错修改请求，或在启动时加上报错提到的参数或调大相应限制。"
- id: server-not-reached
  error: 'curl: \((?:7|52|56)\)|ClientConnectorError|Cannot connect to host'
  features: false
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "A client cannot reach the server: {error}"
    cause: "The server is still starting or has died, listens on another address or port, or a proxy takes the request."
    fix: "Wait for `Application startup complete`, check --host, --port and the container's ports, and put the address in no_proxy."
  zh:
    title: "客户端连接不上服务：{error}"
    cause: "服务仍在启动或已退出、监听在其他地址或端口，或请求被代理拦截。"
    fix: "等待出现 `Application startup complete`，检查 --host、--port 和容器端口，并把该地址加入 no_proxy。"
- id: flag-refused
  error: '(?:vllm[\w ]*|\.py): error: (?:(?:argument|unrecognized arguments:) (?P<flag>--[\w.-]+))?'
  blame: launch
  features: false
  source: *message
  en:
    title: "vLLM does not accept the command line: {error}"
    cause: The flag or its value is misspelt, badly quoted, or of another version of vLLM.
    fix: "[[Remove or correct {flag}, and use the tutorial of your own release. ]]Compare the command with `vllm serve --help=all`. Put JSON in single quotes, and leave no space after a backslash."
  zh:
    title: "vLLM 不接受该命令行：{error}"
    cause: 参数或取值拼写有误、引号不对，或属于其他版本的 vLLM。
    fix: "[[去掉或改正 {flag}，并使用与所用版本对应的教程。]]请对照 `vllm serve --help=all`。JSON 用单引号括起，反斜杠后不要有空格。"
- id: command-line-broken
  error: '(?:^|: )--[\w-]+(?:=\S+)?: (?:command )?not found|\$''\\r'': command not found|syntax error near unexpected token|unexpected EOF while looking'
  features: false
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "The shell split the command in two: {error}"
    cause: "A line of the command lacks its backslash, has a space or a comment after it, ends as on Windows, or leaves a quote open."
    fix: "End each line but the last with a backslash and nothing after it, and run `dos2unix` on the script."
  zh:
    title: "shell 把命令拆成了两条：{error}"
    cause: "命令的某一行缺少反斜杠、反斜杠后有空格或注释、使用了 Windows 换行，或引号未闭合。"
    fix: "除最后一行外，每行以反斜杠结尾且其后不留任何字符，并对脚本执行 `dos2unix`。"
- id: compiler-abort
  error: '(?:mlir::|llvm::|LLVM ERROR|MLIRCompilationError|triton\.compiler\.errors|bishengir)'
  blame: engine
  symptom: true
  certainty: inferred
  source: *traceback
  en:
    title: "The Triton compiler failed or aborted on a kernel: {error}"
    cause: A kernel is compiled when a feature first needs it, so the feature that calls it is the one to avoid.
    fix: *bisect
  zh:
    title: "Triton 编译器在编译算子时失败或中止：{error}"
    cause: 算子在某个特性首次用到时才编译，因此应避开调用它的特性。
    fix: *bisect_zh
- id: native-crash
  error: '^(?!\w+Error:).*(?:terminate called|Segmentation fault|Segfault|Fatal Python error|core dumped|: Assertion .* failed|(?P<heap>double free|corrupted \w+|\(\): invalid)|核心已转储|段错误|stack smashing|Bus error|Illegal instruction|exit ?code:? ?(?:-11|-6|139|134)\b|SIGSEGV|SIGABRT)'
  blame: unknown
  symptom: true
  certainty: unresolved
  source: *traceback
  en:
    title: "A process aborted or crashed in native code[[, in {feature}]]: {error}"
    cause: At start-up, this usually means that the driver, CANN, torch-npu and the compiled operators do not fit each other, or that a device, a mount or /dev/shm is missing. Later, it is usually a library's bug.
    fix: "Run `ascend doctor` on the host, check the container's devices against the parallel sizes, and try the release's own image. PYTHONFAULTHANDLER=1 and ~/ascend/log show where it crashed.[[ For a damaged heap ({heap}), preload libjemalloc.so.2 with LD_PRELOAD.]][[ {pair}]]"
  zh:
    title: "进程在原生代码中中止或崩溃[[（{feature}）]]：{error}"
    cause: 若发生在启动时，通常是驱动、CANN、torch-npu 与已编译算子不配套，或缺少设备、挂载、/dev/shm；若发生在运行中，通常是某个库的缺陷。
    fix: "在主机上运行 `ascend doctor`，核对容器内的设备数与并行规模，并尝试该版本的官方镜像。PYTHONFAULTHANDLER=1 和 ~/ascend/log 可显示崩溃位置。[[若是堆损坏（{heap}），请用 LD_PRELOAD 预加载 libjemalloc.so.2。]][[{pair}]]"
- id: process-killed
  error: '(?:^|\d )Killed(?:$| {2})|^MemoryError|Cannot allocate memory|can.t allocate memory|exit ?code:? ?(?:-9|137)\b|SIGKILL|std::bad_alloc'
  blame: host
  features: false
  certainty: inferred
  source: *traceback
  en:
    title: "The host's memory probably ran out: {error}"
    cause: Linux kills the largest process when the host's memory, or the container's limit, is used up.
    fix: Confirm it with `dmesg -T | grep -i kill`. Raise the container's limit, or lower --swap-space, the offload's size or MAX_JOBS.
  zh:
    title: "主机内存可能已耗尽：{error}"
    cause: 主机内存或容器限额用尽时，Linux 会杀掉最大的进程。
    fix: 用 `dmesg -T | grep -i kill` 确认。调大容器限额，或调小 --swap-space、卸载容量或 MAX_JOBS。
- id: source-does-not-compile
  error: '\.(?:c|cc|cpp|cxx|h|hpp):\d+(?::\d+)?: (?:fatal )?error: |undefined reference to '
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "C++ source does not compile: {error}"
    cause: The headers of CANN, torch-npu or Python are missing or of another version, or the compiler is too old.
    fix: "Install the release's CANN and torch-npu and Python's headers, source set_env.sh, and build in a clean folder with --no-build-isolation, so that the build sees that torch-npu; or use the release's image.[[ {pair}]]"
  zh:
    title: "C++ 源码编译失败：{error}"
    cause: CANN、torch-npu 或 Python 的头文件缺失或版本不符，或编译器过旧。
    fix: "安装配套的 CANN、torch-npu 和 Python 头文件，source set_env.sh 后在干净目录中加 --no-build-isolation 构建（使构建能找到该 torch-npu），或使用官方镜像。[[{pair}]]"
- id: source-patch-rejected
  error: 'patch does not apply|patch failed: |Hunk #\d+ FAILED|hunks? FAILED|can.t find file to patch|previously applied\) patch'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "A patch was made for another version of this source: {error}"
    cause: "The checkout is not at the commit that the patch expects, or already has the patch."
    fix: "Use the image or the commit that the patch names, with a clean checkout, or a newer release that needs no patch."
  zh:
    title: "补丁是为其他版本的源码制作的：{error}"
    cause: "当前源码不是补丁要求的 commit，或已打过该补丁。"
    fix: "使用补丁指定的镜像或 commit 并保持源码干净，或改用无需补丁的较新版本。"
- id: container-not-started
  error: 'Error response from daemon|OCI runtime \w+ failed'
  features: false
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "Docker cannot pull the image or start the container: {error}"
    cause: "The registry cannot be reached or lacks the tag, or a runtime, device or mount of the command does not exist on this host."
    fix: "For a pull, check the tag, and use a mirror or a proxy. Otherwise use the `docker run` line of the installation guide, with only this host's devices; `--runtime ascend` needs Ascend Docker Runtime."
  zh:
    title: "Docker 无法拉取镜像或启动容器：{error}"
    cause: "镜像仓库不可达或没有该标签，或命令中的 runtime、设备、挂载在本机不存在。"
    fix: "拉取失败时请核对标签，并使用镜像站或代理。否则请使用安装指南中的 `docker run` 命令，只映射本机已有的设备；`--runtime ascend` 需要 Ascend Docker Runtime。"
- id: system-owns-package
  error: 'Cannot uninstall |uninstall-(?:distutils|no-record)|externally-managed-environment|Could not install packages due to'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "pip cannot change this Python's packages: {error}"
    cause: "The system's package manager owns them, or the folder is full, damaged or not writable."
    fix: "Install into a fresh virtual environment, or pass --ignore-installed for that package. Check the free space and the rights."
  zh:
    title: "pip 无法修改该 Python 的软件包：{error}"
    cause: "这些包归系统的包管理器所有，或目录已满、损坏、不可写。"
    fix: "在新的虚拟环境中安装，或对该包加 --ignore-installed。检查剩余空间和权限。"
- id: system-package-not-found
  error: 'Unable to locate package|Unable to find a match: |Failed to download metadata for repo|^E: Failed to fetch'
  features: false
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "The system's package manager cannot get a package: {error}"
    cause: "Its lists are stale, its mirror cannot be reached, or the package has another name in this distribution."
    fix: "Run `apt-get update` or `yum makecache` with a mirror that you can reach, and use this distribution's name for the package."
  zh:
    title: "系统包管理器无法获取软件包：{error}"
    cause: "软件源列表已过期、镜像源不可达，或该包在此发行版中名称不同。"
    fix: "换用可达的镜像源后执行 `apt-get update` 或 `yum makecache`，并使用此发行版中的包名。"
- id: python-too-old
  error: "operand type\\(s\\) for \\|: '(?:type|types\\.\\w+|_\\w*Alias|\\w*Meta|NoneType)' and '(?:type|NoneType|types|_)|'(?:type|ABCMeta)' object is not subscriptable|dataclass\\(\\) got an unexpected|zip\\(\\) takes no keyword|cannot import name '\\w+' from '(?:typing|enum)' |^SyntaxError: (?:invalid syntax|f-string)"
  blame: install
  features: false
  certainty: inferred
  source: *traceback
  en:
    title: "Python is too old for this code: {error}"
    cause: The code uses a feature of a newer Python, such as `X | None` from 3.10.
    fix: Make the environment again with Python 3.11, or use the release's image.
  zh:
    title: "Python 版本过低：{error}"
    cause: 代码用到了较新 Python 的特性，例如 3.10 起才支持的 `X | None`。
    fix: 用 Python 3.11 重建环境，或使用官方镜像。
- id: cann-module-missing
  error: "No module named '(?P<module>acl|te|tbe|hccl|llm_datadist|op_compile_tool|auto_tune)[.']"
  blame: install
  features: false
  certainty: inferred
  source: *traceback
  en:
    title: "CANN's Python module {module} is not on the path"
    cause: CANN's set_env.sh adds it to PYTHONPATH. That was not sourced, or PYTHONPATH was overwritten afterwards.
    fix: "Run `source /usr/local/Ascend/ascend-toolkit/set_env.sh`, and only append to PYTHONPATH."
  zh:
    title: "找不到 CANN 的 Python 模块 {module}"
    cause: 它由 CANN 的 set_env.sh 加入 PYTHONPATH。该脚本没有 source，或 PYTHONPATH 随后被覆盖。
    fix: "执行 `source /usr/local/Ascend/ascend-toolkit/set_env.sh`，并且只向 PYTHONPATH 追加内容。"
- id: torch-npu-missing
  error: 'No module named ''(?:torch_npu|torchair)|Failed to import torch_npu|name ''torch_npu'' is not defined|module ''torch'' has no attribute ''npu''|device type at start of device string: npu|No module named ''torch\.npu|not linked with support for npu'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "torch-npu is not installed, or cannot be imported: {error}"
    cause: "This Python lacks it, has one for another torch, or CANN is not sourced. pip's isolated build environment lacks it too."
    fix: "Install the torch-npu that goes with your torch, or use the release's image. Source CANN's set_env.sh, and check `python -c 'import torch_npu'`. Build with --no-build-isolation.[[ {pair}]]"
  zh:
    title: "torch-npu 未安装或无法导入：{error}"
    cause: "当前 Python 中没有它、它与 torch 不配套，或没有 source CANN。pip 的隔离构建环境中同样没有它。"
    fix: "安装与 torch 配套的 torch-npu，或使用官方镜像。source CANN 的 set_env.sh，并用 `python -c 'import torch_npu'` 检查。构建时加 --no-build-isolation。[[{pair}]]"
- id: plugin-incomplete
  error: "(?:No module named|cannot import name '\\w+' from) '(?P<module>vllm_ascend[\\w.]*)"
  features: false
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "vllm-ascend's own {module} cannot be imported: {error}"
    cause: The package is not built, mixes the files of two versions, or imports itself in a circle. Or the module is another release's, and a trainer, a plugin or a connector's path in the launch asks for it.
    fix: If another package imports it, install the vLLM and vllm-ascend that this package names, which are usually newer. Otherwise uninstall vllm-ascend, remove its build folder, and install it again with CANN sourced, or use the release's image. Remove a kv_connector_module_path that is out of date.
  zh:
    title: "无法导入 vllm-ascend 自身的 {module}：{error}"
    cause: 该包没有完成构建、混有两个版本的文件，或存在循环导入。也可能该模块属于其他版本，而训练框架、插件或启动参数中的 connector 路径引用了它。
    fix: 若是其他包导入它，请安装该包指定的 vLLM 和 vllm-ascend（通常更新）。否则卸载 vllm-ascend，删除 build 目录，source CANN 后重新安装，或使用官方镜像。去掉过时的 kv_connector_module_path。
- id: caller-expects-gpus
  error: 'ProcessGroupNCCL|NCCL library|attribute ''_cuda_\w+|NVML|nvidia-smi|Expected a cuda device|available GPUs \d+ is less|[Nn]o GPUs? (?:is |are )?(?:found|available)'
  blame: install
  features: false
  certainty: inferred
  source: *message
  en:
    title: "The program looks for NVIDIA's GPUs, not for NPUs: {error}"
    cause: "It was not told to use NPUs, this version of it has no code for Ascend, or torch-npu or Ray did not find the chips."
    fix: "Use the program's version and settings for Ascend, with the device `npu` and the backend `hccl`. Check `python -c 'import torch, torch_npu; print(torch.npu.device_count())'`, and that `ray status` lists NPUs."
  zh:
    title: "程序在寻找 NVIDIA GPU 而不是 NPU：{error}"
    cause: 没有让它使用 NPU，该版本没有适配 Ascend，或 torch-npu、Ray 没有发现芯片。
    fix: "使用该程序适配 Ascend 的版本和配置，设备为 `npu`，通信后端为 `hccl`。检查 `python -c 'import torch, torch_npu; print(torch.npu.device_count())'`，并确认 `ray status` 中有 NPU。"
- id: package-stubbed
  error: 'No module named ''[\w.]+''; ''(?P<package>flash_attn|apex|transformer_engine)'' is not a package'
  blame: install
  certainty: inferred
  source: *message
  features: false
  en:
    title: "A stand-in for {package} is taken for the real package: {error}"
    cause: "MindSpeed and some trainers register an empty {package}. vLLM finds it, and imports a part that it lacks."
    fix: "Upgrade vllm-ascend and the trainer, or remove {package} from sys.modules before vLLM is imported."
  zh:
    title: "{package} 的占位模块被当成了真正的包：{error}"
    cause: "MindSpeed 和某些训练框架会注册一个空的 {package}。vLLM 发现它之后，会导入其中并不存在的部分。"
    fix: "升级 vllm-ascend 和训练框架，或在导入 vLLM 之前把 {package} 从 sys.modules 中移除。"
- id: cuda-package-wanted
  error: 'No module named ''(?P<package>flash_attn|flashinfer|xformers|deep_gemm|deep_ep|bitsandbytes|cupy|pynvml|vllm\.(?:_C|_moe_C|vllm_flash_attn))|doesn.t have NCCL built in|No backend type associated with device type npu'
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "The code asks for a part that exists only for CUDA: {error}"
    cause: "vLLM took its CUDA path: vllm-ascend did not load or is not made for this vLLM, or this release does not support the model or its weight format."
    fix: "Do not install it. Install matching vLLM and vllm-ascend, in a release that lists the model, and check that the log says the platform plugin ascend is activated.[[ {pair}]]"
  zh:
    title: "代码需要一个仅 CUDA 才有的组件：{error}"
    cause: "vLLM 走到了 CUDA 路径：vllm-ascend 没有加载或与该 vLLM 不配套，或当前版本不支持该模型或权重格式。"
    fix: "不要安装它。请安装配套且支持该模型的 vLLM 和 vllm-ascend，并确认日志中有 Platform plugin ascend is activated。[[{pair}]]"
- id: setuptools-too-new
  error: 'No module named ''(?:pkg_resources|distutils)'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "setuptools is missing or too new: {error}"
    cause: "Older packages, CANN's among them, import modules that newer setuptools and Python 3.12 dropped."
    fix: "Run `pip install 'setuptools<80'`."
  zh:
    title: "setuptools 缺失或版本过新：{error}"
    cause: "包括 CANN 在内的一些旧包会导入较新的 setuptools 和 Python 3.12 已删除的模块。"
    fix: "执行 `pip install 'setuptools<80'`。"
- id: model-code-not-shared
  error: 'No module named ''transformers_modules'
  features: false
  blame: model
  certainty: inferred
  source: *message
  en:
    title: "A process cannot import the model's own Python files: {error}"
    cause: "With --trust-remote-code they are copied into a cache, which this process lacks. A dot in the folder's name also breaks the import."
    fix: "Give the model's folder a name without dots, delete ~/.cache/huggingface/modules on every node, and use the transformers that the model names."
  zh:
    title: "某个进程无法导入模型自带的 Python 文件：{error}"
    cause: "使用 --trust-remote-code 时它们会被复制到缓存，而该进程没有这份缓存。目录名中的点号也会导致导入失败。"
    fix: "模型目录名不要含点号，在每个节点上删除 ~/.cache/huggingface/modules，并使用模型指定的 transformers。"
- id: module-missing
  error: "No module named '(?P<module>\\w+)'|No package metadata was found for (?P<package>[\\w-]+)"
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "A Python package is not installed: [[{module}]][[{package}]]"
    cause: The Python that runs the engine cannot import it.
    fix: "Install it with that Python's pip, on every node, without letting pip replace torch; or use the release's image. If it exists only for CUDA, the model or option that needs it is not supported by this release.[[ {pair}]]"
  zh:
    title: "缺少 Python 包：[[{module}]][[{package}]]"
    cause: 运行引擎的 Python 无法导入它。
    fix: "在每个节点上用该 Python 的 pip 安装它，注意不要让 pip 替换 torch；或使用官方镜像。若它只有 CUDA 版本，则当前版本不支持用到它的模型或选项。[[{pair}]]"
- id: dependency-too-new
  error: '(?P<protobuf>Descriptors cannot be created|GetPrototype|runtime_version\.VersionError|''str'' object has no attribute ''DESCRIPTOR'')|(?P<click>valid Sentinel|type Sentinel)|(?P<fastapi>_IncludedRouter)'
  blame: install
  certainty: inferred
  source: *message
  features: false
  en:
    title: "A dependency has a version that its user was not made for: {error}"
    cause: "pip took the newest version, since nothing pins it."
    fix: "Install the version that the release's image has.[[ `{protobuf}` comes from protobuf.]][[ `{click}` comes from click 8.3 under Ray: install click 8.2.1.]][[ `{fastapi}` comes from a FastAPI that is too new for prometheus-fastapi-instrumentator.]]"
  zh:
    title: "某个依赖的版本与使用它的包不配套：{error}"
    cause: "没有任何包固定它的版本，因此 pip 安装了最新版。"
    fix: "安装官方镜像所用的版本。[[`{protobuf}` 来自 protobuf。]][[`{click}` 来自 Ray 所用的 click 8.3，请安装 click 8.2.1。]][[`{fastapi}` 来自对 prometheus-fastapi-instrumentator 而言过新的 FastAPI。]]"
- id: preload-unusable
  error: 'from LD_PRELOAD cannot be preloaded|jemalloc>: Unsupported'
  blame: install
  certainty: inferred
  source: *message
  features: false
  en:
    title: "The library in LD_PRELOAD cannot be used: {error}"
    cause: "It lies at another path in this system, or was built for another page size."
    fix: "Unset LD_PRELOAD, or point it at this system's own libjemalloc.so.2."
  zh:
    title: "LD_PRELOAD 中的库无法使用：{error}"
    cause: "它在本系统中的路径不同，或是按其他页大小构建的。"
    fix: "取消 LD_PRELOAD，或让它指向本系统自带的 libjemalloc.so.2。"
- id: library-not-loadable
  error: '(?P<library>[\w.+-]+\.so[\d.]*): (?:cannot open shared|undefined symbol|version .\w+|cannot allocate memory in static)'
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "The library {library} cannot be loaded: {error}"
    cause: It is not on LD_LIBRARY_PATH, or it was built against another torch, CANN or C++ library.
    fix: "Source CANN's and NNAL's set_env.sh, and check the library with `ldd`. Reinstall or rebuild its package for the installed torch.[[ {pair}]]"
  zh:
    title: "无法加载动态库 {library}：{error}"
    cause: 它不在 LD_LIBRARY_PATH 中，或是针对其他版本的 torch、CANN、C++ 库构建的。
    fix: "source CANN 和 NNAL 的 set_env.sh，并用 `ldd` 检查该库。针对已安装的 torch 重新安装或编译它所属的包。[[{pair}]]"
- id: package-shadowed
  error: 'module ''(?P<package>vllm_ascend|vllm|torch_npu)'' has no attribute ''(?:register\w*|__\w+__|LLM|SamplingParams)|\(unknown location\)'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "A folder hides an installed package, or its installation is incomplete: {error}"
    cause: "Python imported an empty package: a folder of that name in the working directory or on PYTHONPATH, or what an earlier installation left."
    fix: "Run from another directory. Otherwise uninstall the package, delete its leftover folder in site-packages, and install it again."
  zh:
    title: "同名目录遮蔽了已安装的包，或该包安装不完整：{error}"
    cause: "Python 导入了一个空包：工作目录或 PYTHONPATH 中的同名目录，或此前安装的残留。"
    fix: "换一个目录运行。否则请卸载该包，删除 site-packages 中的残留目录后重新安装。"
- id: package-lacks-name
  error: "cannot import name '(?P<name>\\w+)' from (?:partially initialized module )?'(?P<package>\\w+)|module '(?P<module>\\w+)[\\w.]*' has(?: no attribute '(?P<attribute>\\w+)| no|$)|No module named '(?P<parent>\\w+)\\."
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "The installed [[{package}]][[{module}]][[{parent}]] does not match the code that uses it: {error}"
    cause: "That code was written for another version, which has this name[[ ({name})]][[ ({attribute})]]."
    fix: &match "Install the versions that your vllm-ascend release was made for, or use its image; `pip check`, and `ascend doctor` on the host, show what differs.[[ {pair}]]"
  zh:
    title: "已安装的 [[{package}]][[{module}]][[{parent}]] 与使用它的代码不匹配：{error}"
    cause: "这段代码是为含有该名称[[（{name}）]][[（{attribute}）]]的其他版本编写的。"
    fix: &match_zh "安装与 vllm-ascend 版本配套的各个包，或使用官方镜像；`pip check` 和在主机上运行 `ascend doctor` 可显示差异。[[{pair}]]"
- id: torch-too-old
  error: 'infer_schema\(func\): .* unsupported type|torch\._(?:inductor|dynamo)\.config\.\w+ does not exist|not a DeviceAllocator'
  features: false
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "This vLLM was written for another torch: {error}"
    cause: "torch-npu pins torch, and this vLLM uses something that the pinned version lacks."
    fix: *match
  zh:
    title: "当前 vLLM 是为其他版本的 torch 编写的：{error}"
    cause: "torch-npu 固定了 torch 的版本，而当前 vLLM 用到了该版本没有的功能。"
    fix: *match_zh
- id: patch-does-not-fit
  raised_in: '^vllm_ascend/patch/'
  error: '(?i)^(?:Attribute|Import|Name)Error|patch'
  phases: [import, config]
  blame: install
  features: false
  certainty: inferred
  source: *traceback
  en:
    title: "A patch of vllm-ascend does not fit this vLLM: {error}"
    cause: vllm-ascend rewrites parts of vLLM as it is imported, so the two must match exactly, down to the commit on main.
    fix: *match
  zh:
    title: "vllm-ascend 的补丁与当前 vLLM 不匹配：{error}"
    cause: vllm-ascend 在导入时会改写 vLLM 的部分代码，两者必须严格配套，main 分支须精确到 commit。
    fix: *match_zh
- id: import-cut-short
  error: '^from (?P<package>\w+)[\w.]* import '
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "An import from {package} failed, and the paste ends before its error"
    cause: "Such an import usually fails because that package is missing, or its version does not match the code that uses it."
    fix: *match
  zh:
    title: "从 {package} 导入时失败，但粘贴的内容在报错之前就结束了"
    cause: "这类导入失败通常是因为缺少该包，或其版本与使用它的代码不配套。"
    fix: *match_zh
- id: cuda-only-code
  error: "not compiled with CUDA|instantiate dummy base class|'_OpNamespace' '_(?:moe_)?C(?:_cache_ops)?' object|Found no NVIDIA driver|CUDA error: |operator _(?:moe_)?C::\\w+ does not exist|No CUDA GPUs|libcuda|arguments from the '(?:CUDA|npu|PrivateUse1)' backend|(?:vllm|_C)::\\w+' with arguments from"
  blame: engine
  certainty: inferred
  source: *traceback
  en:
    title: "Code for CUDA was reached on an NPU[[, in {feature}]]: {error}"
    cause: This release has no Ascend version of that part of the model, weight format or option, vLLM is not the version that vllm-ascend was made for, or the plugin did not load.
    fix: Install the matching vLLM. Check the release's support matrix, and use a release or a weight format that it lists. The log must say that the platform plugin ascend is activated.
  zh:
    title: "在 NPU 上执行到了 CUDA 专用代码[[（{feature}）]]：{error}"
    cause: 当前版本没有该模型、权重格式或选项相应部分的 Ascend 实现，vLLM 与 vllm-ascend 不配套，或插件没有加载。
    fix: 安装配套的 vLLM。查看该版本的支持矩阵，使用其中列出的版本或权重格式。日志中应有 Platform plugin ascend is activated。
- id: operator-call-does-not-fit
  error: '\w+::\w+\(\) Expected a value of type|Overloaded torch operator invoked from Python failed|\(\): incompatible function arguments|received an invalid combination of arguments'
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "An operator got arguments that it does not declare[[, in {feature}]]: {error}"
    cause: "torch-npu, or the compiled part of vllm-ascend or of a library, is not the version that the Python code was written for, or this feature passes what the operator does not take."
    fix: "Install the release's own torch-npu and libraries, and rebuild vllm-ascend after each checkout, or use its image.[[ {pair}]]"
  zh:
    title: "算子收到了与其声明不符的参数[[（{feature}）]]：{error}"
    cause: "torch-npu、vllm-ascend 或某个库的已编译部分与 Python 代码版本不配套，或该特性传入了算子不接受的参数。"
    fix: "安装配套的 torch-npu 和各个库，每次切换源码后重新编译 vllm-ascend，或使用官方镜像。[[{pair}]]"
- id: call-does-not-fit
  error: '^(?:(?:Type|Runtime)Error: )?(?P<function>[\w.<>:]+)\(\) (?:got an unexpected|missing \d+ required|is missing value for|takes .* positional|got multiple values|expected at most)|Can.t instantiate abstract class|Unknown keyword argument .* for operator|[Uu]nexpected keyword argument'
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "A call does not fit the function's signature: {error}"
    cause: "The caller and [[{function}, ]]the function that it calls come from versions that do not match, such as of vLLM and vllm-ascend, transformers or torch-npu."
    fix: *match
  zh:
    title: "调用与函数签名不符：{error}"
    cause: "调用方与被调函数[[ {function} ]]来自不配套的版本，例如 vLLM 与 vllm-ascend、transformers 或 torch-npu。"
    fix: *match_zh
- id: tokenizer-does-not-fit
  error: '(?:Tokenizer(?:Fast)?|TokenizersBackend|(?<!Input)(?<!Output)(?<!Logits)(?<!Modal)Processor(?:Fast)?|FeatureExtractor)''? (?:object )?has no attr|non-default argument ''\w+'' follows default|StrictDataclass\w+Error'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "The installed transformers does not fit this vLLM or this model: {error}"
    cause: "Its tokenizers, processors and configs change between versions, most of all from 4 to 5."
    fix: "Install the transformers of the release's image, or the one in the model's config.json (transformers_version).[[ {pair}]]"
  zh:
    title: "已安装的 transformers 与当前 vLLM 或模型不配套：{error}"
    cause: "它的分词器、处理器和配置类随版本变化，4 到 5 之间尤其如此。"
    fix: "安装官方镜像所用的 transformers，或模型 config.json 中 transformers_version 指定的版本。[[{pair}]]"
- id: model-config-lacks-field
  error: "'(?!(?:Vllm|Model|Cache|Parallel|Scheduler|Speculative|Compilation|Ascend\\w*|Load|LoRA|Pass|KV\\w+|FusedMoE\\w*|MultiModal|Attention|Device|Eplb|EPLB)Config')(?P<config>\\w+Config)' object has no attribute '(?P<name>\\w+)"
  blame: model
  certainty: inferred
  source: *traceback
  en:
    title: "The model's {config} lacks {name}[[, which the code for {feature} reads]]"
    cause: The code that was chosen expects another architecture or another layout of config.json, or transformers has another version than the model needs.
    fix: Use the vllm-ascend release or image, the transformers and the weights that the model's tutorial names.
  zh:
    title: "模型的 {config} 缺少 {name}[[，而{feature}的代码需要它]]"
    cause: 所选代码面向另一种架构或另一种 config.json 结构，或 transformers 版本不符合模型要求。
    fix: 使用模型教程指定的 vllm-ascend 版本或镜像、transformers 和权重。
- id: model-config-not-understood
  error: "^KeyError: '(?:rope_\\w+|factor|original_max_position_embeddings|architectures|(?:qwen|glm|deepseek|gemma|kimi|minimax|llama|ernie|hunyuan|mistral)\\w*)'|Unrecognized configuration class|Invalid type of HuggingFace"
  blame: install
  features: false
  certainty: inferred
  source: *traceback
  en:
    title: "The model's config.json is not what this transformers or vLLM expects: {error}"
    cause: The model is newer than the installed packages, or transformers has another major version than vLLM was made for. An edited rope_scaling does this too.
    fix: Use the vllm-ascend release or image, and the transformers, that the model's tutorial names. Check --hf-overrides.
  zh:
    title: "模型的 config.json 与当前 transformers 或 vLLM 的预期不符：{error}"
    cause: 模型比已安装的包更新，或 transformers 的大版本与 vLLM 不配套。手工修改过 rope_scaling 也会如此。
    fix: 使用模型教程指定的 vllm-ascend 版本或镜像及 transformers，并检查 --hf-overrides。
- id: config-has-no-model
  error: "'NoneType' object has no attribute '(?:hf_config|hf_text_config|model_config|is_deepseek_mla|use_mla|enforce_eager|max_model_len)'"
  features: false
  blame: engine
  certainty: inferred
  source: *traceback
  en:
    title: "vllm-ascend reads the model's config where there is none: {error}"
    cause: "A VllmConfig was made without a model, as tests, other frameworks and some versions of vLLM do, and this vllm-ascend does not check for that."
    fix: "Give the VllmConfig a model_config, or install the vllm-ascend that matches this vLLM, or a newer pair.[[ {pair}]]"
  zh:
    title: "vllm-ascend 读取了并不存在的模型配置：{error}"
    cause: "测试、其他框架或某些版本的 vLLM 会创建不含模型的 VllmConfig，而当前 vllm-ascend 没有检查这种情况。"
    fix: "为 VllmConfig 提供 model_config，或安装与该 vLLM 配套的 vllm-ascend，或更新的一组版本。[[{pair}]]"
- id: layer-left-out
  error: "'(?:Stage|PP)MissingLayer' object"
  features: false
  blame: engine
  certainty: inferred
  source: *traceback
  en:
    title: "The code uses a part of the model that this launch left out: {error}"
    cause: "With pipeline parallelism the other stages' layers are left out, and with text-only serving the vision tower is."
    fix: "Run without --pipeline-parallel-size, --language-model-only and multimodal limits of 0, or use a newer release."
  zh:
    title: "代码用到了本次启动未加载的模型部分：{error}"
    cause: "流水线并行不加载其他 stage 的层，纯文本模式不加载视觉部分。"
    fix: "去掉 --pipeline-parallel-size、--language-model-only 以及为 0 的多模态限制，或使用更新的版本。"
- id: weights-not-shared
  error: '_share_(?:filename|fd|npu)_|IPC handle|(?:acl)?rts?Ipc\w+|rebuild_npu_tensor'
  blame: host
  features: false
  certainty: inferred
  source: vllm-ascend's weight transfer
  en:
    title: "A tensor on the NPU cannot be shared with another process: {error}"
    cause: "A trainer hands new weights to the engine in this way. It needs a driver, CANN and torch-npu that share device memory, and both processes on the same NPU."
    fix: "Upgrade the driver, CANN and torch-npu, and give both processes the same ASCEND_RT_VISIBLE_DEVICES. Otherwise send the weights by HCCL or through the host's memory."
  zh:
    title: "NPU 上的张量无法与其他进程共享：{error}"
    cause: 训练侧以这种方式把新权重交给引擎。这要求驱动、CANN 和 torch-npu 支持共享显存，且两个进程使用同一张 NPU。
    fix: 升级驱动、CANN 和 torch-npu，并让两个进程的 ASCEND_RT_VISIBLE_DEVICES 一致。否则改用 HCCL 或主机内存传输权重。
- id: weight-update-fails
  through: ':_?(?:(?:update|sync|reload)_(?:\w+_)?(?:weights?|params?)\w*|\w+_weight_update|move_model_to_vllm)$'
  error: '^(?!.*(?i:memory|timed? ?out|hccl|connect))'
  blame: unknown
  features: false
  certainty: inferred
  source: vllm-ascend's guides to sleep mode and weight transfer
  en: &weight_update
    title: "New weights cannot be loaded into the running engine: {error}"
    cause: "After the first load, vllm-ascend transposes the experts' weights, pads some layers and converts them to the NZ layout. A trainer's update must undo that, which it does only for the releases that it was made for."
    fix: "Set VLLM_ASCEND_ENABLE_NZ=0, use unquantized weights, and wake the weights before the update. Use the vLLM and vllm-ascend that the trainer's guide for Ascend names, or upgrade all three."
  zh: &weight_update_zh
    title: "无法把新权重加载到运行中的引擎：{error}"
    cause: 首次加载后，vllm-ascend 会转置专家权重、填充部分层并转换为 NZ 格式。训练侧更新权重时必须还原这些处理，而它只适配了特定版本。
    fix: 设置 VLLM_ASCEND_ENABLE_NZ=0，使用非量化权重，并在更新前先唤醒权重。使用训练框架 Ascend 指南指定的 vLLM 和 vllm-ascend，或三者一并升级。
- {id: weight-lost-its-loader, error: "'(?:Parameter|Tensor)' object has no attribute '(?:weight_loader|load_\\w+_weight|output_dim)'", blame: unknown, features: false, certainty: inferred, source: *message, en: *weight_update, zh: *weight_update_zh}
- id: framework-does-not-fit
  raised_in: '^(?P<framework>verl|swift|mindspeed\w*|megatron|trl|areal|openrlhf|llamafactory|xinference|mindie_turbo|deepspeed|gpustack)/'
  error: '^(?:Attribute|Type|Key|Name|Assertion)Error|^$'
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "{framework} fails as it drives or patches the engine: {error}"
    cause: "It reaches into vLLM and vllm-ascend, so it works only with the versions of them that it was made for."
    fix: "Use the vLLM, vllm-ascend and torch-npu that {framework}'s own guide for Ascend names. Serve the model once without it, to tell the two apart."
  zh:
    title: "{framework} 在驱动或修改引擎时出错：{error}"
    cause: "它直接使用 vLLM 和 vllm-ascend 的内部接口，只适用于与之配套的版本。"
    fix: "使用 {framework} 的昇腾指南所指定的 vLLM、vllm-ascend 和 torch-npu。不经过它单独部署一次模型，以区分问题所在。"
- id: cann-python-fails
  raised_in: '^(?:te|tbe|te_fusion|op_compile_tool|auto_tune|opc_tool)/'
  features: false
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "CANN's operator compiler fails in its Python code: {error}"
    cause: "It lacks a Python package, has one that is too new, or cannot write to the working directory."
    fix: "Source CANN's set_env.sh, install numpy below 2, decorator, scipy, attrs, psutil and setuptools, and start from a writable directory; or use the release's image."
  zh:
    title: "CANN 的算子编译器在其 Python 代码中出错：{error}"
    cause: "它缺少某个 Python 包、某个包版本过新，或无法写入工作目录。"
    fix: "source CANN 的 set_env.sh，安装低于 2 的 numpy 以及 decorator、scipy、attrs、psutil、setuptools，并从可写目录启动；或使用官方镜像。"
- id: models-own-code-fails
  raised_in: '^transformers_modules/'
  blame: model
  certainty: inferred
  source: *traceback
  en:
    title: "The Python code that came with the model fails: {error}"
    cause: "It was written for one version of transformers, and often for CUDA."
    fix: "Install the transformers that the model's config.json names, or use a newer release, whose vLLM may have its own code for the model. Delete ~/.cache/huggingface/modules."
  zh:
    title: "模型自带的 Python 代码出错：{error}"
    cause: "它是针对特定版本的 transformers 编写的，且常常只考虑了 CUDA。"
    fix: "安装模型 config.json 指定的 transformers，或改用较新版本（其 vLLM 可能已内置该模型）。删除 ~/.cache/huggingface/modules。"
- id: library-does-not-fit
  raised_in: '^(?P<library>transformers|tokenizers|modelscope|huggingface_hub|xgrammar|compressed_tensors|fastapi|starlette|prometheus\w+|numba|mistral_common)(?:_modules)?/'
  error: '^(?:Attribute|Type|Key|Name)Error|^$'
  features: false
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "The installed {library} fails in its own code: {error}"
    cause: "Its version is not one that this vLLM or this model's files were made for, or that version has a bug."
    fix: "Install the {library} that the release's image or the model's tutorial has; `pip check` shows a broken pin.[[ {pair}]]"
  zh:
    title: "已安装的 {library} 在自身代码中出错：{error}"
    cause: "它的版本与当前 vLLM 或模型文件不配套，或该版本有缺陷。"
    fix: "安装官方镜像或模型教程所用版本的 {library}；`pip check` 可显示不满足的依赖。[[{pair}]]"
- id: attention-weights-not-prepared
  blame: unknown
  certainty: inferred
  source: *traceback
  raised_in: '^vllm_ascend/attention/(?:sfa|mla)\w*\.py:_?process_weights'
  en:
    title: "The weights of the latent attention (MLA, SFA) cannot be prepared: {error}"
    cause: "After loading, they are rearranged, above all for the fused preprocessing (MLAPO), which takes only some weight formats and is on by default in newer releases."
    fix: "Set VLLM_ASCEND_ENABLE_MLAPO=0, or enable_mlapo to false in newer releases, and use the weights and the released image that the model's tutorial names."
  zh:
    title: "无法处理潜在注意力（MLA、SFA）的权重：{error}"
    cause: "加载后会重排这些权重，主要是为了 MLA 前处理融合（MLAPO）；它只支持部分权重格式，且在较新版本中默认开启。"
    fix: "设置 VLLM_ASCEND_ENABLE_MLAPO=0（新版本把 enable_mlapo 设为 false），并使用模型教程指定的权重和正式镜像。"
- id: layer-lacks-weight
  error: "'\\w*(?:Linear|MoE|LMHead|ParallelEmbedding)' object has no attribute '\\w*(?:weight|scale|offset)"
  suspects: [quantization, flashcomm]
  symptom: true
  blame: unknown
  certainty: inferred
  source: *message
  en:
    title: "A layer lacks a weight that the code expects of its format: {error}"
    cause: "Each kind of quantization gives a layer other tensors. This chip, this release or an optimisation that is on does not handle the layer's kind."
    fix: "Use weights of a format that the support matrix lists for this chip and release, or a newer release."
  zh:
    title: "某一层缺少代码按其格式所需的权重：{error}"
    cause: 不同的量化方式会给层创建不同的张量。当前芯片、版本或某项已开启的优化不支持该层的量化方式。
    fix: 使用支持矩阵中本芯片、本版本支持的权重格式，或更新的版本。
- id: model-class-lacks-attribute
  error: '''(?P<layer>\w+(?:DecoderLayer|For[A-Z]\w+|Vision\w+|(?<!Draft)Model))'' object has no attribute'
  blame: unknown
  certainty: inferred
  source: *message
  en:
    title: "This release's code for the model does not fit {layer}[[, in {feature}]]: {error}"
    cause: "vllm-ascend replaces parts of the model's classes. This transformers or vLLM has changed them, or a feature that is on asks for something that this model lacks."
    fix: "Use the image that the model's tutorial names, or the last one that worked, with its own vLLM and transformers. If the versions match, use a newer release.[[ {pair}]]"
  zh:
    title: "当前版本的模型代码与 {layer} 不匹配[[（{feature}）]]：{error}"
    cause: "vllm-ascend 会替换模型类的部分实现。当前 transformers 或 vLLM 已改动这些类，或某个已开启的特性需要该模型没有的功能。"
    fix: "使用模型教程指定的镜像或上一个可用的镜像，及其自带的 vLLM 和 transformers。若版本已配套，请使用更新的版本。[[{pair}]]"
- id: object-lacks-attribute
  error: "(?:'(?!NoneType|Tensor|Parameter|list|tuple|dict|int|str)\\w+' object|type object '\\w+') has no(?: attr|$)|object has no setter"
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "An object lacks what the engine expects[[, in {feature}]]: {error}"
    cause: Either vLLM, vllm-ascend and transformers are of versions that do not match, or this release has not adapted that code to this model or feature.
    fix: "Install matching versions (`ascend doctor` on the host compares them). If they match, use a newer release.[[ {pair}]]"
  zh:
    title: "对象缺少引擎所需的属性[[（{feature}）]]：{error}"
    cause: 可能是 vLLM、vllm-ascend 和 transformers 版本不配套，也可能是当前版本尚未为该模型或特性适配这段代码。
    fix: "安装配套的版本（在主机上运行 `ascend doctor` 可核对）。若已配套，请使用更新的版本。[[{pair}]]"
- id: weights-unreadable
  error: 'SafetensorError|deserializing header|UnpicklingError|PytorchStreamReader|Cannot find any model weights|No such file.*\.(?:safetensors|bin)|not a valid JSON file'
  blame: model
  features: false
  certainty: inferred
  source: *traceback
  en:
    title: "A file of the model is missing or damaged: {error}"
    cause: The download was cut short, or left Git LFS pointers in place of the weights.
    fix: Compare the files' sizes and checksums with the repository's, on every node, and download those that differ again.
  zh:
    title: "模型文件缺失或损坏：{error}"
    cause: 下载不完整，或留下的是 Git LFS 指针而不是权重。
    fix: 在每个节点上对照仓库核对文件大小和校验值，重新下载不一致的文件。
- id: model-not-found
  error: 'HFValidationError|GatedRepoError|No such file.*/config\.json|Could not locate the \S+\.py|Repo id must|Invalid repository ID|RepositoryNotFound|LocalEntryNotFound|huggingface\.co|Can.t load the configuration|does not appear to have a file named|outgoing traffic has been disabled|OfflineModeIsEnabled|requests\.exceptions\.(?:SSL|Proxy)Error|modelscope\.(?:cn|hub\.errors)'
  blame: launch
  features: false
  certainty: inferred
  source: *traceback
  en:
    title: "The model cannot be found or downloaded: {error}"
    cause: A name that is no folder with a config.json is taken for a repository of the hub.
    fix: Check the path and its mount inside the container. Offline, download the model first and give its folder. To download, unset HF_HUB_OFFLINE, and set VLLM_USE_MODELSCOPE=true or HF_ENDPOINT.
  zh:
    title: "找不到或无法下载模型：{error}"
    cause: 如果该名称不是含 config.json 的目录，就会被当作模型仓库名。
    fix: 检查路径及其在容器内的挂载。离线时请先下载模型并给出其目录。如需下载，请取消 HF_HUB_OFFLINE，并设置 VLLM_USE_MODELSCOPE=true 或 HF_ENDPOINT。
- id: weights-are-sharded
  error: 'gate_gate_up_proj|qkqkv_proj'
  blame: model
  certainty: inferred
  source: *message
  features: false
  en:
    title: "The checkpoint's projections are already fused, as sharded weights are: {error}"
    cause: "The usual loader fused the name a second time. Sparse W8A8SC weights for the 310P are saved like this."
    fix: "Give `--load-format sharded_state`, with the --tensor-parallel-size that the weights were saved for."
  zh:
    title: "权重中的投影层已经融合，属于预切分的权重：{error}"
    cause: "常规加载器对名称又做了一次融合。310P 的稀疏 W8A8SC 权重就是这样保存的。"
    fix: "使用 `--load-format sharded_state`，并采用保存权重时的 --tensor-parallel-size。"
- id: weights-are-fp8
  error: '^(?:KeyError|ValueError|'').*weight_scale_inv'
  blame: model
  certainty: inferred
  source: *message
  features: false
  en:
    title: "The checkpoint is in FP8, which this release does not load on this chip: {error}"
    cause: "Only an FP8 checkpoint has weight_scale_inv tensors. They also stay in a converted one whose index or config.json was not replaced."
    fix: "Use bfloat16 weights without a quantization_config in config.json, or ModelSlim W8A8 weights with `--quantization ascend`."
  zh:
    title: "权重为 FP8，当前版本在本芯片上无法加载：{error}"
    cause: "只有 FP8 权重才有 weight_scale_inv 张量；转换后若没有替换索引文件或 config.json，它们也会残留。"
    fix: "使用 bfloat16 权重（config.json 中不含 quantization_config），或配合 `--quantization ascend` 使用 ModelSlim W8A8 权重。"
- id: quantized-tensors-unexpected
  error: '^(?:KeyError: |ValueError: There is no module or parameter named )?''[\w.]*(?:weight_offset|deq_scale|input_offset|quant_bias|scale_bias)'''
  blame: model
  certainty: inferred
  source: *message
  en:
    title: "The checkpoint is quantized with ModelSlim, and the layer was not built for that: {error}"
    cause: "`--quantization ascend` is missing, quant_model_description.json is missing or of other weights, or this release does not quantize this kind of layer."
    fix: "Give `--quantization ascend`, remove any quantization_config from config.json, and use the weights and the release that the model's tutorial names, or a newer release."
  zh:
    title: "权重经过 ModelSlim 量化，但该层没有按量化方式构建：{error}"
    cause: "缺少 `--quantization ascend`，quant_model_description.json 缺失或属于其他权重，或当前版本不支持对这类层量化。"
    fix: "加上 `--quantization ascend`，去掉 config.json 中的 quantization_config，并使用模型教程指定的权重和版本或更新的版本。"
- id: quantization-description-lacks-layer
  error: '^(?:KeyError: )?''[\w.]*\.weight'''
  blame: model
  certainty: inferred
  source: *message
  through: ':(?:_?initialize_model|get_quant_method|is_layer_skipped\w*|get_linear_quant_type)$'
  en:
    title: "The description of the quantized weights has no entry for a layer: {error}"
    cause: "While the model is built, each layer is looked up in quant_model_description.json. The weights are of another format, such as AWQ or GPTQ, this release names the model's layers otherwise than that file does, or the file lacks the MTP layer."
    fix: "Use bfloat16 weights, or the ModelSlim weights of the model's tutorial with a newer release, and compare the name with the file's. Other weights must not have `--quantization ascend`."
  zh:
    title: "量化描述文件中没有某一层的记录：{error}"
    cause: "构建模型时会在 quant_model_description.json 中查找每一层。可能是权重为 AWQ、GPTQ 等其他格式，当前版本对各层的命名与该文件不同，或文件中缺少 MTP 层。"
    fix: "使用 bfloat16 权重，或在较新版本上使用模型教程中的 ModelSlim 权重，并对照该文件检查层名。其他权重不能加 `--quantization ascend`。"
- id: weight-names-differ
  error: "(?:KeyError: .*|^'[\\w.]*)\\w\\.(?:\\w+\\.)*(?:\\w*weight\\w*|bias|\\w*scale\\w*|\\w*offset)|KeyError: '(?:quant_method|quant_algo|\\.weight)|(?:Missing|Unexpected) key\\(s\\)|not initialized from checkpoint|no module or parameter named"
  blame: model
  certainty: inferred
  source: *traceback
  en:
    title: "The checkpoint's tensors are not those that the model's code expects: {error}"
    cause: The weights are quantized in a way that this release or this launch does not read (often AWQ, GPTQ or FP8), or lack a part such as the MTP layer. With ModelSlim weights, the name may be missing from quant_model_description.json. If they are whole and unquantized, this release's class for the model maps their names wrongly, or is the class for another task.
    fix: &right_weights Use the weights and the release that the model's tutorial names, a newer release, or unquantized weights. ModelSlim weights need `--quantization ascend` and their own quant_model_description.json, and other weights must not have that flag.
  zh:
    title: "权重中的张量与模型代码期望的不一致：{error}"
    cause: 权重的量化方式（常见为 AWQ、GPTQ、FP8）不被当前版本或启动参数支持，或缺少 MTP 层等部分。ModelSlim 权重则可能是 quant_model_description.json 中没有该名称。若权重完整且未量化，则是当前版本的模型类映射名称有误，或选用了其他任务的模型类。
    fix: &right_weights_zh 使用模型教程指定的权重和版本、更新的版本，或改用非量化权重。ModelSlim 权重需要 `--quantization ascend` 和配套的 quant_model_description.json，其他权重则不能加该参数。
- id: weight-shapes-differ
  through: ':(?:_?load_\w*weights?|\w*weight_loader\w*|_load_w(?:13|2))$'
  error: '(?i)^AssertionError|shape|size|exceeds dimension'
  blame: model
  certainty: inferred
  source: *traceback
  en: &weight_shape
    title: "A tensor of the checkpoint does not have the expected shape: {error}"
    cause: The weights do not fit their config.json, their quantization, or the way in which --tensor-parallel-size splits them.
    fix: *right_weights
  zh: &weight_shape_zh
    title: "权重张量的形状与预期不符：{error}"
    cause: 权重与其 config.json、量化方式或 --tensor-parallel-size 的切分不匹配。
    fix: *right_weights_zh
- id: weight-does-not-fit
  error: 'Attempted to load weight|size mismatch for [\w.]+|loaded_weight\.(?:shape|size)|start \(\d+\) \+ length \(\d+\) exceeds'
  blame: model
  certainty: inferred
  source: *traceback
  en: *weight_shape
  zh: *weight_shape_zh
- id: sizes-do-not-divide
  error: '(?i)(?:not|must be|should be) (?:evenly )?divisible by'
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "A size cannot be divided as the launch asks: {error}"
    cause: The parallel sizes must divide the model's heads, experts and hidden sizes, and block sizes must divide each other.
    fix: Choose a --tensor-parallel-size, or the other size that the message names, that divides it. Use further chips by data or pipeline parallelism.
  zh:
    title: "某个尺寸无法按启动参数整除：{error}"
    cause: 并行规模必须整除模型的 head 数、专家数和隐藏维度，各 block size 之间也须整除。
    fix: 选择能整除它的 --tensor-parallel-size（或报错中提到的其他参数）。多余的卡可用于数据并行或流水线并行。
- id: cann-file-missing
  error: '(?:No such file|not found|not exist).*(?P<path>/Ascend/|hccn|ascend_install|set_env\.sh)|(?:/Ascend/\S*|hccn\S*|set_env\.sh)''?:? (?:No such file|command not found|not found|does not exist)'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "A file of CANN, NNAL or the driver is missing: {error}"
    cause: "That package is not installed, lies elsewhere (a user's own is under ~/Ascend, and CANN 8.5 has cann/ in place of ascend-toolkit/), or is not mounted into the container."
    fix: "Install the toolkit, its ops package and NNAL, and source their own set_env.sh, or use the release's image. Mount the driver, hccn_tool and /etc/hccn.conf from the host."
  zh:
    title: "缺少 CANN、NNAL 或驱动的文件：{error}"
    cause: "该软件包未安装、装在别处（普通用户装在 ~/Ascend 下，CANN 8.5 用 cann/ 代替 ascend-toolkit/），或没有挂载进容器。"
    fix: "安装 toolkit、对应的 ops 包和 NNAL，并 source 它们各自的 set_env.sh，或使用官方镜像。从主机挂载驱动、hccn_tool 和 /etc/hccn.conf。"
- id: user-has-no-entry
  error: 'getpwuid\(\)|\bra init failed'
  features: false
  blame: host
  certainty: inferred
  source: "#9490"
  en:
    title: "The container's user is not known to the system or to the driver: {error}"
    cause: "torch and HCCL's network service look the user up, which fails for an id that /etc/passwd lacks. As root, the service fails where leftover workers hold the card."
    fix: "Add the user to the image's /etc/passwd, with a writable home and the devices' group, or run as root. Stop leftover workers."
  zh:
    title: "系统或驱动不认识容器的用户：{error}"
    cause: torch 和 HCCL 的网络服务会查询用户，/etc/passwd 中没有该 id 时就会失败。以 root 运行时，残留的 worker 占用该卡也会使该服务失败。
    fix: 在镜像的 /etc/passwd 中添加该用户，并赋予可写的主目录和设备属组，或以 root 运行。停止残留的 worker。
- id: path-not-writable
  error: '(?:Permission denied|Read-only file system)(?:: ''(?P<path>[^'']{1,200})'')?'
  features: false
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "The engine may not use a path[[, {path}]]: {error}"
    cause: "Its user lacks the right, or the mount is read-only. CANN writes kernel_meta into the working directory, and vLLM and Triton write caches into the home directory."
    fix: "Start from a writable directory, with a writable HOME, or point ASCEND_WORK_PATH, ASCEND_CACHE_PATH and VLLM_CACHE_ROOT at one. For a device, join the group HwHiAiUser; for another path, change its owner."
  zh:
    title: "引擎无权使用某个路径[[ {path}]]：{error}"
    cause: "当前用户没有权限，或挂载为只读。CANN 会在工作目录写 kernel_meta，vLLM 和 Triton 会在主目录写缓存。"
    fix: "从可写目录启动并保证 HOME 可写，或把 ASCEND_WORK_PATH、ASCEND_CACHE_PATH 和 VLLM_CACHE_ROOT 指向可写目录。若是设备文件，请加入 HwHiAiUser 组；其他路径请修改属主。"
- id: host-resource-refused
  error: 'No space left on device|Too many open files|Operation not permitted|can.t start new thread|Disk quota|Resource temporarily unavailable'
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "The host refused a file, space or a thread: {error}"
    fix: Check `df -h` (with /dev/shm and /tmp), `ulimit -a`, the container's limits, and the rights to the path in the message.
  zh:
    title: "主机拒绝了文件、空间或线程的申请：{error}"
    fix: 检查 `df -h`（包括 /dev/shm 和 /tmp）、`ulimit -a`、容器限额，以及报错路径的权限。
- id: storage-fails
  error: 'Input/output error|Stale file handle|Errno 19\] No such device|unable to mmap|^UnicodeDecodeError'
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "A file cannot be read: {error}"
    cause: "It is damaged or of another encoding, or its file system, often a network one, fails or cannot map files."
    fix: "Check the file's checksum and the mount, or copy the model to a local disk. For an encoding, set LANG=C.UTF-8."
  zh:
    title: "无法读取某个文件：{error}"
    cause: "文件已损坏或编码不同，或其文件系统（常为网络存储）出错、不支持内存映射。"
    fix: "检查文件校验和与挂载，或把模型复制到本地磁盘。若是编码问题，请设置 LANG=C.UTF-8。"
- id: file-missing
  error: '^FileNotFoundError|No such file or directory|: command not found'
  blame: unknown
  certainty: inferred
  source: *message
  en:
    title: "A file or program is missing: {error}"
    fix: Check that the path exists inside the container, on every node. Install a missing program, and delete a cache that names a missing file.
  zh:
    title: "缺少文件或程序：{error}"
    fix: 确认每个节点的容器内都有该路径。缺少程序则安装它；若是缓存指向了不存在的文件，请删除该缓存。
- id: program-failed
  error: 'CalledProcessError: Command'
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "A program that was called failed[[, in {feature}]]: {error}"
    cause: Its own message stands above the traceback, or was not kept.
    fix: Run that command yourself in the same environment to see its error. Check that CANN is sourced, and that the program and its compiler are installed.
  zh:
    title: "被调用的外部程序失败[[（{feature}）]]：{error}"
    cause: 该程序自己的报错位于调用栈上方，或未被保留。
    fix: 在同一环境中手动执行该命令以查看报错。确认已 source CANN，且该程序及其编译器已安装。
- id: ranks-out-of-step
  error: 'op\.preamble\.length|Watchdog caught collective operation timeout'
  blame: engine
  certainty: inferred
  source: *message
  symptom: true
  suspects: [data-parallel, aiv, speculation]
  en:
    title: "The ranks did not make the same collective call[[, in {feature}]]: {error}"
    cause: "One rank has died or hangs, or took another path for this batch, as an idle replica of data parallelism can."
    fix: "Read the other ranks' and nodes' logs for an earlier error, and give every node the same release, flags and variables."
  zh:
    title: "各 rank 没有执行同一个集合通信[[（{feature}）]]：{error}"
    cause: "某个 rank 已退出或卡住，或在该 batch 上走了不同的路径，数据并行中空闲的副本就可能如此。"
    fix: "在其他 rank 和节点的日志中查找更早的错误，并让各节点的版本、参数和环境变量一致。"
- id: ray-not-reached
  error: 'any running Ray instance|(?:connect to|from|for) GCS|raylet (?:has )?died|NodeDiedError'
  blame: host
  certainty: inferred
  source: *message
  features: false
  en:
    title: "Ray's head or one of its nodes cannot be reached: {error}"
    cause: "Ray was not started, listens on another address or port, or a node was killed, often for lack of host memory."
    fix: "Run `ray stop` and `ray start` on every node with the same Ray version, check `ray status`, and put the addresses in no_proxy."
  zh:
    title: "无法连接 Ray 的主节点或某个节点：{error}"
    cause: "Ray 没有启动、监听在其他地址或端口，或某个节点被杀（多因主机内存不足）。"
    fix: "在每个节点上用相同版本的 Ray 执行 `ray stop` 和 `ray start`，检查 `ray status`，并把各地址加入 no_proxy。"
- id: instance-not-answering
  error: '^http(?:x|core)\.(?:Connect|Read|RemoteProtocol|HTTPStatus|Pool)\w+'
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "A proxy or client got no good answer from an instance[[, in {feature}]]: {error}"
    cause: "That instance has died, refused the request or is overloaded, or its address is wrong. Only its own log tells which."
    fix: "Give `ascend doctor` the log of each prefill and decode instance. Check their hosts and ports, and put them in no_proxy."
  zh:
    title: "代理或客户端没有从实例得到正常响应[[（{feature}）]]：{error}"
    cause: "该实例已退出、拒绝了请求或过载，或地址有误；只有它自己的日志能说明原因。"
    fix: "把每个 prefill 和 decode 实例的日志交给 `ascend doctor`。检查其主机和端口，并加入 no_proxy。"
- id: peer-unreachable
  error: 'Address already in use|EADDRINUSE|Connection refused|Cannot assign requested address|No route to host|Network is unreachable|Temporary failure in name resolution|Name or service not known|Dist(?:Network|Store)Error|connectFullMesh|ZMQError|Unable to find address|gloo/transport'
  blame: host
  certainty: inferred
  source: *traceback
  en:
    title: "A connection between processes failed[[, in {feature}]]: {error}"
    cause: The peer has died or not started, the address or interface is wrong, or the port is taken.
    fix: Read the peer's log first. Check the addresses, GLOO_SOCKET_IFNAME, TP_SOCKET_IFNAME, HCCL_IF_IP, /etc/hosts and proxies, and look for a process that holds the port with `ss -ltnp`.
  zh:
    title: "进程间连接失败[[（{feature}）]]：{error}"
    cause: 对端已退出或尚未启动、地址或网卡不对，或端口被占用。
    fix: 先查看对端日志。检查地址、GLOO_SOCKET_IFNAME、TP_SOCKET_IFNAME、HCCL_IF_IP、/etc/hosts 和代理，并用 `ss -ltnp` 查找占用端口的进程。
- id: variable-not-set
  error: '^KeyError: ''(?P<name>(?:ASCEND|HCCL|VLLM|LOCAL|WORLD|MASTER|RANK|CUDA|LD|SOC|ATB)(?:_[A-Z_]+)?)'''
  features: false
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "The environment variable {name} is not set"
    cause: "The code reads it without a default. CANN's set_env.sh, torchrun or the launch script normally sets it."
    fix: "Export {name} on every node before the engine, or Ray, starts."
  zh:
    title: "环境变量 {name} 未设置"
    cause: "代码读取它时没有默认值。它通常由 CANN 的 set_env.sh、torchrun 或启动脚本设置。"
    fix: "在每个节点上、引擎或 Ray 启动之前导出 {name}。"
- id: groups-not-set-up
  error: 'assert .*\b(?:cpu|device)_group is not None|group (?:is |has )?(?:not|already) (?:been )?initialized|process group twice|Duplicate layer name|Inplace update to inference tensor|copy out of meta tensor'
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "The engine's state in this process is not as it expects[[, in {feature}]]: {error}"
    cause: "A second engine or a trainer in the same process has set it up already, or goes around vllm-ascend's own worker; or vLLM and vllm-ascend do not match."
    fix: "Give each engine a process of its own, and use the vLLM and vllm-ascend that the other framework names.[[ {pair}]]"
  zh:
    title: "本进程中引擎的状态与预期不符[[（{feature}）]]：{error}"
    cause: "同一进程中的第二个引擎或训练框架已初始化过它，或绕过了 vllm-ascend 自己的 worker；也可能是 vLLM 与 vllm-ascend 不配套。"
    fix: "让每个引擎使用独立进程，并使用该框架指定的 vLLM 和 vllm-ascend。[[{pair}]]"
- id: memory-ran-out
  error: 'OutOfMemory|(?i:out of memory|alloc\w* (?:device )?mem\w* fail|insufficient memory)|PTA memory error'
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "Memory ran out[[ in {feature}]]: {error}"
    cause: "The weights, the KV cache, the graphs and the largest batch do not fit together, or another process holds memory."
    fix: "Lower --gpu-memory-utilization, --max-model-len or --max-num-batched-tokens, or use more cards. `npu-smi info` shows other processes."
  zh:
    title: "[[{feature}中]]内存耗尽：{error}"
    cause: "权重、KV cache、图和最大的 batch 无法同时容纳，或有其他进程占用显存。"
    fix: "调小 --gpu-memory-utilization、--max-model-len 或 --max-num-batched-tokens，或使用更多的卡。`npu-smi info` 可显示其他进程。"
- id: model-does-not-compile
  error: 'torch\._(?:dynamo|inductor)\.|\bDynamo\b|marked as skipped|[Gg]raph break|Unsupported (?:method|function) call|Developer debug context|from user code:|ConstraintViolation|Constraints violated|GuardOnDataDependent|BackendCompilerFailed|Dynamo (?:failed|does not)|Observed exception|TORCH_LOGS=|TORCHDYNAMO_VERBOSE|data is not allocated yet|Cannot access data pointer|data-dependent (?:expression|branching)|backend=.\w+. raised|FakeTensor'
  blame: engine
  symptom: true
  suspects: [graphs]
  certainty: inferred
  source: *traceback
  en:
    title: "torch.compile cannot trace the model for graph mode[[, in {feature}]]: {error}"
    fix: Delete ~/.cache/vllm/torch_compile_cache if versions have changed.
  zh:
    title: "torch.compile 无法为图模式追踪模型[[（{feature}）]]：{error}"
    fix: 若更换过版本，请删除 ~/.cache/vllm/torch_compile_cache。
- id: graph-engine-failed
  error: '\[Compile\]\[Graph\]|InferShapePass|FILE:(?:graph_manager|ge_api|inner_session)\.cc'
  blame: engine
  suspects: [torchair]
  certainty: inferred
  source: *message
  en:
    title: "CANN's graph engine cannot compile or run a graph[[, in {feature}]]: {error}"
    cause: The TorchAir graph mode uses it. An operator in the graph does not take these shapes, or this CANN lacks it.
    fix: "Run without torchair_graph_config, or use the CANN of your release.[[ {pair}]]"
  zh:
    title: "CANN 图引擎（GE）无法编译或执行图[[（{feature}）]]：{error}"
    cause: TorchAir 图模式会用到它。图中某个算子不支持这些形状，或当前 CANN 没有该算子。
    fix: "去掉 torchair_graph_config 再运行，或使用配套的 CANN。[[{pair}]]"
- id: path-not-written
  error: '^NotImplementedError$'
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "This release has no code for this kind of model or layer[[, in {feature}]]"
    cause: "The engine reached a branch that was left unwritten, as it was for encoder-decoder models and for some types of attention and of quantization."
    fix: "Use a newer vllm-ascend whose support matrix lists the model, or another model."
  zh:
    title: "当前版本没有实现这类模型或层[[（{feature}）]]"
    cause: "引擎走到了尚未实现的分支；encoder-decoder 模型以及某些 attention 和量化类型都曾如此。"
    fix: "改用支持矩阵中列有该模型的较新 vllm-ascend，或换一个模型。"
- id: not-supported
  error: '(?i)^NotImplementedError|not (?:yet |currently |be )?(?:support(?!ed between)|implement|compatible(?! with input tensor))|unsupported(?! operand)|only support|only (?:be )?(?:used|valid|available)|incompatible|n\Wt support'
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "This release does not support what the launch asks[[ of {feature}]]: {error}"
    cause: The engine refuses this model, chip or mix of features.
    fix: Turn off or change what the message names, or use a newer vllm-ascend whose support matrix lists it.
  zh:
    title: "当前版本不支持启动所要求的功能[[（{feature}）]]：{error}"
    cause: 引擎拒绝了该模型、芯片或特性组合。
    fix: 关闭或修改报错中提到的设置，或改用支持矩阵中列有该功能的较新 vllm-ascend。
- id: setting-refused
  error: 'ValidationError: \d+ validation errors? for \w+Config|Value error, '
  blame: launch
  certainty: inferred
  source: *message
  en: &refused
    title: "The engine refuses a setting[[ of {feature}]]: {error}"
    cause: A check of the flags against each other and the model's config.json failed.
    fix: Change the setting as the message says. `ascend serve MODEL --dry-run -- YOUR_VLLM_FLAGS` checks a launch without starting it.
  zh: &refused_zh
    title: "引擎拒绝了某项设置[[（{feature}）]]：{error}"
    cause: 参数之间或参数与模型 config.json 之间的校验没有通过。
    fix: 按报错修改该设置。`ascend serve MODEL --dry-run -- 你的vLLM参数` 可在不启动的情况下检查。
- {id: launch-refused, deliberate: true, phases: [config], blame: launch, certainty: inferred, source: *message, en: *refused, zh: *refused_zh}
- id: plugin-does-not-start
  raised_in: '^vllm_ascend/(?:platform|__init__|utils)\.py'
  error: '^(?:Attribute|Type|Key)Error'
  deliberate: false
  phases: [import, config]
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "vllm-ascend cannot set itself up in this vLLM: {error}"
    cause: "It changes vLLM's arguments and config at start-up, and these are not as it expects. The two versions probably do not match."
    fix: *match
  zh:
    title: "vllm-ascend 无法在当前 vLLM 中完成初始化：{error}"
    cause: "它在启动时修改 vLLM 的参数和配置，而这些与其预期不符，两者版本很可能不配套。"
    fix: *match_zh
- id: request-refused
  through: '^vllm/(?:entrypoints/.*(?:serving|chat_utils|protocol)|renderers/|v1/engine/(?:input_)?processor)'
  deliberate: true
  blame: request
  certainty: inferred
  source: *message
  en:
    title: "The server refused a request: {error}"
    fix: Change the request as the message says, or raise the limit that it names, such as --max-model-len.
  zh:
    title: "服务拒绝了一个请求：{error}"
    fix: 按报错修改请求，或调大其中提到的限制，如 --max-model-len。
- id: layer-not-registered
  error: "^(?:KeyError: )?'[\\w.]*layers\\.\\d+[\\w.]*'"
  blame: engine
  symptom: true
  suspects: [pipeline-parallel, speculation, graphs]
  certainty: inferred
  source: *traceback
  en:
    title: "The engine has no entry for one of the model's layers[[, in {feature}]]: {error}"
    cause: Its tables of KV caches, attention metadata or weights go by layer. A draft layer, a layer of another pipeline stage, or one that shares its cache was left out.
    fix: *bisect
  zh:
    title: "引擎中缺少模型某一层的记录[[（{feature}）]]：{error}"
    cause: KV cache、attention 元数据和权重都按层登记，而草稿层、其他流水线 stage 的层或共享 cache 的层被遗漏了。
    fix: *bisect_zh
- id: request-state-lost
  error: '^KeyError: .(?:chatcmpl|cmpl|embd)-|assert .*\b(?:req_id|request_id|request\.status|num_computed_tokens|num_new_tokens|num_scheduled_tokens)\b'
  blame: engine
  symptom: true
  suspects: [kv-transfer, kv-pool, speculation, async-scheduling]
  certainty: inferred
  source: *traceback
  en:
    title: "The scheduler and another part disagree about a request[[, in {feature}]]: {error}"
    cause: The request was aborted, preempted or finished while a KV transfer, a draft or the next step still counted on it.
    fix: *bisect
  zh:
    title: "调度器与其他部分对某个请求的状态不一致[[（{feature}）]]：{error}"
    cause: 请求已被取消、抢占或结束，而 KV 传输、草稿或下一步仍在使用它。
    fix: *bisect_zh
- id: driver-error
  error: '\[ERROR\] (?:DRV|TDT|KERNEL)\('
  blame: host
  features: false
  certainty: inferred
  source: *message
  en:
    title: "The NPU's driver logs an error: {error}"
    cause: The driver and firmware may not match CANN, or the device is still in a bad state from an earlier fault.
    fix: "Check the chip's health with `npu-smi info`, and install the driver and firmware (HDK) that go with your CANN. Give `ascend doctor` the engine's log too."
  zh:
    title: "NPU 驱动报错：{error}"
    cause: 驱动和固件可能与 CANN 不配套，或设备仍处于此前故障留下的异常状态。
    fix: "用 `npu-smi info` 检查芯片健康状态，并安装与 CANN 配套的驱动和固件（HDK）。同时把引擎日志交给 `ascend doctor`。"
- id: share-is-empty
  error: "shape '\\[(?:[^\\]]*, )?0[,\\]].* is invalid|cannot reshape tensor of 0 elements|^ZeroDivisionError"
  blame: unknown
  suspects: [data-parallel]
  certainty: inferred
  source: *traceback
  en:
    title: "A size came out as zero[[ in {feature}]]: {error}"
    cause: At start-up, there are usually more ranks than the model has heads, groups or experts to share out. Later, a rank got an empty batch.
    fix: Lower --tensor-parallel-size to that of the model's tutorial, and use further chips by data or pipeline parallelism.
  zh:
    title: "[[{feature}中]]某个尺寸为零：{error}"
    cause: 若发生在启动时，通常是 rank 数多于模型可供切分的 head、分组或专家数；若发生在运行中，则是某个 rank 收到了空 batch。
    fix: 把 --tensor-parallel-size 降到模型教程中的值，多余的卡用于数据并行或流水线并行。
- id: float16-overflows
  error: 'converted to type (?:at|c10)::Half without overflow'
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "A value does not fit float16[[, in {feature}]]: {error}"
    cause: "The model or a mask uses a constant that only bfloat16 and float32 can hold."
    fix: "Use `--dtype bfloat16` where the chip has it, or else a newer release."
  zh:
    title: "某个值超出了 float16 的范围[[（{feature}）]]：{error}"
    cause: "模型或掩码用到了只有 bfloat16 和 float32 才能表示的常量。"
    fix: "芯片支持时请使用 `--dtype bfloat16`，否则请使用更新的版本。"
- id: engine-inside-a-daemon
  error: 'daemonic processes are not allowed'
  blame: launch
  certainty: inferred
  source: *message
  en:
    title: "A daemon process cannot start a child[[, in {feature}]]: {error}"
    cause: "The engine runs inside a pool's worker, or one of its own workers starts a process."
    fix: "Start the engine from an ordinary process, or set VLLM_ENABLE_V1_MULTIPROCESSING=0."
  zh:
    title: "守护进程不能创建子进程[[（{feature}）]]：{error}"
    cause: "引擎运行在进程池的 worker 中，或其自身的 worker 又创建了进程。"
    fix: "从普通进程启动引擎，或设置 VLLM_ENABLE_V1_MULTIPROCESSING=0。"
- id: collective-sizes-differ
  error: 'world.size times|times world.size|[Ss]plit sizes doesn.t match|same size as input tensor'
  blame: engine
  certainty: inferred
  source: *message
  symptom: true
  suspects: [flashcomm, data-parallel, context-parallel, speculation]
  en:
    title: "The ranks bring different counts of tokens to a collective[[, in {feature}]]: {error}"
    cause: "One part has padded or split the batch for the ranks, and the other has not."
  zh:
    title: "各 rank 参与集合通信的 token 数不一致[[（{feature}）]]：{error}"
    cause: "一方已按 rank 填充或切分了 batch，另一方则没有。"
- id: batch-size-has-no-graph
  error: '^KeyError: \d{1,4}$'
  blame: engine
  certainty: inferred
  source: *message
  symptom: true
  last_resort: true
  suspects: [speculation, graphs]
  en:
    title: "A table has no entry for a number[[, in {feature}]]: {error}"
    cause: "Most such tables go by the sizes of the captured graphs, and drafts or padding have made a size that was not captured. Others go by rank or by layer."
    fix: "Leave the capture sizes at their default, or make each a multiple of the drafts plus one."
  zh:
    title: "某张表中缺少一个数字键[[（{feature}）]]：{error}"
    cause: "这类表多以已捕获图的尺寸为键，而草稿或填充产生了未捕获的尺寸；其余的以 rank 或层为键。"
    fix: "让捕获尺寸保持默认值，或使每个尺寸都是草稿数加一的倍数。"
- id: share-came-empty
  sizes: empty
  symptom: true
  suspects: [tensor-parallel, data-parallel]
  blame: engine
  certainty: inferred
  source: *message
  en:
    title: "One of two tensors is empty[[, in {feature}]]: {error}"
    cause: "A rank got none of the input or of the weight, as happens where a model or feature was not written for several ranks."
    fix: *bisect
  zh:
    title: "两个张量之一为空[[（{feature}）]]：{error}"
    cause: "某个 rank 没有分到输入或权重，常见于模型或特性未考虑多 rank 的情况。"
    fix: *bisect_zh
- id: widths-differ
  sizes: width
  symptom: true
  suspects: [tensor-parallel, quantization, model-code]
  blame: engine
  certainty: inferred
  source: *message
  en:
    title: "A tensor is not as wide as the model's layer expects[[, in {feature}]]: {error}"
    cause: "These sizes are the model's own, and do not depend on the batch.[[ A factor of {factor} suggests a split among ranks, or packed weights.]]"
  zh:
    title: "张量的宽度与模型的层不符[[（{feature}）]]：{error}"
    cause: "这些尺寸由模型决定，与 batch 无关。[[相差 {factor} 倍，可能与按 rank 切分或权重打包有关。]]"
- id: layer-sizes-differ
  error: 'shapes cannot be multiplied|split_with_sizes|Split sizes add up|not aligned with the quantized weight|shape ''\[-1, \d+, \d+, \d+\]'' is invalid|normalized_shape='
  symptom: true
  suspects: [tensor-parallel, quantization, model-code]
  blame: engine
  certainty: inferred
  source: *message
  en:
    title: "A tensor is not as wide as the model's layer expects[[, in {feature}]]: {error}"
    cause: "These sizes are the model's own, and do not depend on the batch.[[ A factor of {factor} suggests a split among ranks, or packed weights.]]"
  zh:
    title: "张量的宽度与模型的层不符[[（{feature}）]]：{error}"
    cause: "这些尺寸由模型决定，与 batch 无关。[[相差 {factor} 倍，可能与按 rank 切分或权重打包有关。]]"
- id: tokens-differ-by-a-factor
  sizes: split
  symptom: true
  suspects: [flashcomm, speculation, graphs]
  blame: engine
  certainty: inferred
  source: *message
  en:
    title: "Two counts of tokens differ by a factor of {factor}[[, in {feature}]]: {error}"
    cause: "One part has split the tokens among {factor} ranks, or added drafts to each, and the other has not."
    fix: *bisect
  zh:
    title: "[[{feature}中]]两处 token 数相差 {factor} 倍：{error}"
    cause: "一方已把 token 切分到 {factor} 个 rank 或为每个 token 加上了草稿，另一方则没有。"
    fix: *bisect_zh
- id: buffer-just-too-small
  blame: engine
  certainty: inferred
  source: *message
  sizes: overrun
  symptom: true
  suspects: [speculation, flashcomm, context-parallel]
  en:
    title: "A request or a batch runs just past the end of its buffer[[, in {feature}]]: {error}"
    cause: "The buffer was made for --max-model-len or --max-num-batched-tokens. Draft tokens or padding were added at that limit."
    fix: "Keep requests a little below --max-model-len, and make --max-num-batched-tokens a multiple of the parallel sizes."
  zh:
    title: "请求或 batch 刚好越过缓冲区的末尾[[（{feature}）]]：{error}"
    cause: "缓冲区按 --max-model-len 或 --max-num-batched-tokens 分配，而草稿 token 或填充恰好加在了该上限处。"
    fix: "让请求略短于 --max-model-len，并使 --max-num-batched-tokens 为各并行规模的倍数。"
- id: length-reached
  error: 'index (?P<size>\d{4,}) is out of bounds for (?:dimension|axis) \d with size (?P=size)\b'
  symptom: true
  suspects: [speculation, long-context]
  blame: engine
  certainty: inferred
  source: *message
  en:
    title: "An index is one past the end of a table of {size}[[, in {feature}]]: {error}"
    cause: "A request reached the length that the table was made for, which is --max-model-len, --max-num-batched-tokens or the vocabulary. Draft tokens run past it."
    fix: "Keep requests a little below that limit, or raise it."
  zh:
    title: "[[{feature}中]]索引刚好越过长度为 {size} 的表：{error}"
    cause: "请求达到了该表的长度，即 --max-model-len、--max-num-batched-tokens 或词表大小；草稿 token 会越过它。"
    fix: "让请求略短于该上限，或调大上限。"
- id: shapes-differ
  error: '(?i)size of tensor|shape .* is invalid|shape mismatch|sizes of tensors must|expanded size|could not (?:be )?broadcast|shapes cannot be|match the broadcast shape|split_with_sizes|exceeds dimension size|out of bounds for|Dimension out of range|negative dimension|too many indices|view size is not compatible|stack expects each tensor|same number of dimensions'
  blame: engine
  symptom: true
  certainty: inferred
  source: *traceback
  en:
    title: "Sizes do not agree[[ in {feature}]]: {error}"
    cause: Two parts of the engine count this batch or this model differently, often since one of them pads it or has a smaller buffer.
    fix: *bisect
  zh:
    title: "[[{feature}中]]尺寸不一致：{error}"
    cause: 引擎的两个部分对该 batch 或模型的大小理解不同，常因其中一方做了填充或缓冲区较小。
    fix: *bisect_zh
- id: name-undefined
  error: '^(?:NameError|UnboundLocalError)|.NoneType. object is not callable'
  blame: engine
  certainty: inferred
  source: *traceback
  en:
    title: "The engine's code uses a name that it never set[[, in {feature}]]: {error}"
    cause: Either this path of the code was not tested in this release, or the import of an optional package, such as triton-ascend, failed earlier.
    fix: "Look for a failed import above, and install the release's own packages.[[ {pair}]]"
  zh:
    title: "引擎代码使用了未定义的名称[[（{feature}）]]：{error}"
    cause: 可能是该版本没有测试过这条代码路径，也可能是此前导入 triton-ascend 等可选包失败。
    fix: "查看上方是否有导入失败，并安装与版本配套的包。[[{pair}]]"
- id: engine-inside-an-event-loop
  error: 'from a running event loop|event loop is already running|attached to a different loop|signal only works in main thread'
  blame: launch
  features: false
  certainty: inferred
  source: *message
  en:
    title: "The engine was used from a thread or event loop that is not its own: {error}"
    cause: "A notebook or a web server already runs a loop, or calls the engine from another thread."
    fix: "Make and await AsyncLLM in one loop, or run `vllm serve` as a process of its own and call it over HTTP."
  zh:
    title: "在不属于引擎的线程或事件循环中使用了引擎：{error}"
    cause: notebook 或 Web 服务已有事件循环在运行，或从其他线程调用了引擎。
    fix: 在同一个事件循环中创建并 await AsyncLLM，或单独运行 `vllm serve` 并通过 HTTP 调用。
- id: tokenizer-shared-by-threads
  error: 'Already borrowed'
  blame: engine
  certainty: inferred
  source: *message
  features: false
  en:
    title: "Two threads used the tokenizer at once: {error}"
    cause: "vLLM's API server does so for concurrent requests, mostly multimodal ones."
    fix: "Use a newer vLLM with its vllm-ascend. Until then, retry the request, or send fewer at once."
  zh:
    title: "两个线程同时使用了分词器：{error}"
    cause: "vLLM 的 API 服务在处理并发请求（多为多模态请求）时会如此。"
    fix: "使用更新的 vLLM 及配套的 vllm-ascend。在此之前可重试该请求或降低并发。"
- id: message-not-understood
  error: '^msgspec\.\w+Error'
  blame: unknown
  certainty: inferred
  source: *message
  en:
    title: "A process cannot decode another's message[[, in {feature}]]: {error}"
    cause: "The two have different releases, or something else, such as a port scan or another instance, wrote to its port."
    fix: "Give all nodes and instances the same image, and each instance its own ports."
  zh:
    title: "某个进程无法解码另一进程的消息[[（{feature}）]]：{error}"
    cause: "两者版本不同，或有其他程序（如端口扫描、另一个实例）向其端口写入了数据。"
    fix: "让所有节点和实例使用同一镜像，并为每个实例分配独立的端口。"
- id: object-does-not-pickle
  error: "(?i)can(?:.t|not) pickle|is not serializable"
  blame: engine
  symptom: true
  certainty: inferred
  source: *traceback
  en:
    title: "An object cannot be sent to another process[[, in {feature}]]: {error}"
    cause: The launch, a request or a result holds an object that the engine's processes cannot exchange.
    fix: *match
  zh:
    title: "对象无法传给其他进程[[（{feature}）]]：{error}"
    cause: 启动配置、请求或结果中含有无法在引擎进程之间传递的对象。
    fix: *match_zh
- id: wait-ran-out
  error: '^[\w.]*Timeout\w*|\b[Tt]imed out\b'
  blame: unknown
  symptom: true
  timeout: true
  certainty: unresolved
  source: *traceback
  en:
    title: "A wait ran out[[ in {feature}]]: {error}"
    cause: The process or node that it waited for has died, hangs, is slow to load or compile, or cannot be reached.
    fix: Read that one's log first, or take `py-spy dump --pid PID` of it. Raise the timeout only if it was still making progress.
  zh:
    title: "[[{feature}中]]等待超时：{error}"
    cause: 它所等待的进程或节点已退出、卡住、加载或编译过慢，或网络不通。
    fix: 先查看对方的日志，或对其执行 `py-spy dump --pid PID`。只有对方仍在推进时才应调大超时。
- id: code-calls-itself
  error: '^RecursionError'
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "A function calls itself without end[[, in {feature}]]: {error}"
    cause: "A patch wraps its own replacement. Two packages patch the same function, or their versions do not match."
    fix: *match
  zh:
    title: "某个函数无限递归[[（{feature}）]]：{error}"
    cause: "补丁包装了它自己的替换函数：两个包修改了同一函数，或它们的版本不配套。"
    fix: *match_zh
- id: results-differ-from-reference
  error: 'Tensor-likes are not (?:close|equal)|assert .*(?:allclose|isclose|\b(?i:rtol|accuracy|acceptance\w*|golden\w*)\b)|(?i:accuracy (?:verification|test|check) failed)'
  blame: engine
  certainty: inferred
  source: *message
  symptom: true
  en:
    title: "A test's results differ from its reference[[, in {feature}]]: {error}"
    cause: "A kernel, a graph mode or a new CANN or vLLM has changed the numbers, or the tolerance is too tight for them."
    fix: "Run the test again with --enforce-eager and on the last good versions. `ascend accuracy MODEL --locate` names the operator whose results differ."
  zh:
    title: "测试结果与参考值不一致[[（{feature}）]]：{error}"
    cause: "某个算子、图模式或新的 CANN、vLLM 改变了数值，或容差过严。"
    fix: "加 --enforce-eager 并在上一个正常的版本上重跑该测试。`ascend accuracy MODEL --locate` 可找出结果不一致的算子。"
- id: value-is-none
  error: "'NoneType'|of NoneType|non-iterable NoneType|^assert .* is not None"
  blame: engine
  symptom: true
  certainty: inferred
  source: *traceback
  en:
    title: "A value was never set[[ in {feature}]]: {error}"
    cause: The code relies on a buffer, a piece of metadata or a field of config.json that only other models or other mixes of features provide.
    fix: *bisect
  zh:
    title: "[[{feature}中]]某个值没有被设置：{error}"
    cause: 这段代码依赖的缓冲区、元数据或 config.json 字段，只有在其他模型或其他特性组合下才会提供。
    fix: *bisect_zh
- id: value-has-another-type
  error: "'(?:Tensor|Parameter|list|tuple|dict|int|str)' object (?:has no attribute|is not (?:iterable|callable|subscriptable))|unhashable type|must be Tensor, not (?!None)|unsupported operand type|not supported between instances|indices must be integers"
  blame: unknown
  symptom: true
  certainty: inferred
  source: *traceback
  en:
    title: "A value has another type than the code expects[[, in {feature}]]: {error}"
    cause: Either vLLM and vllm-ascend do not match, or this release's code mishandles this model.
    fix: "Use the image and the launch, with its variables, that the model's tutorial gives for your release.[[ {pair}]]"
  zh:
    title: "某个值的类型与代码预期不符[[（{feature}）]]：{error}"
    cause: 可能是 vLLM 与 vllm-ascend 不配套，也可能是当前版本的代码对该模型处理有误。
    fix: "使用模型教程为该版本给出的镜像和启动命令（包括环境变量）。[[{pair}]]"
- id: text-does-not-parse
  error: 'invalid literal for int|could not convert string to float'
  blame: launch
  certainty: inferred
  source: *traceback
  en:
    title: "A text is not the number that was expected[[, in {feature}]]: {error}"
    cause: The quoted text comes from a flag, a variable such as ASCEND_RT_VISIBLE_DEVICES, or the output of npu-smi, whose layout varies by driver.
    fix: Correct the flag or variable that holds it. If it is from npu-smi, turn off CPU binding (enable_cpu_binding) or upgrade vllm-ascend.
  zh:
    title: "某段文本不是预期的数字[[（{feature}）]]：{error}"
    cause: 报错中的文本来自启动参数、ASCEND_RT_VISIBLE_DEVICES 等环境变量，或 npu-smi 的输出（其格式随驱动而异）。
    fix: 修正含有该文本的参数或变量。若它来自 npu-smi，请关闭绑核（enable_cpu_binding）或升级 vllm-ascend。
- id: json-is-broken
  error: 'JSONDecodeError|JSON [Pp]arse error|Unterminated string|Invalid JSON|Expecting (?:value|property name|.,. delimiter)'
  suspects: [speculation]
  blame: unknown
  certainty: inferred
  source: *message
  en:
    title: "A text is not valid JSON[[, in {feature}]]: {error}"
    cause: "While serving, the tool-call parser wrote a call's arguments wrongly, or max_tokens cut them, and the client sent them back. At start-up, a file or a flag is malformed."
    fix: "Use the --tool-call-parser of the model's tutorial, in a newer release, raise max_tokens, or try without tools or streaming; at start-up, check the file or the flag's quotes."
  zh:
    title: "某段文本不是合法的 JSON[[（{feature}）]]：{error}"
    cause: "若在服务期间，是工具调用解析器生成的参数有误或被 max_tokens 截断，随后又被客户端传回；若在启动时，则是文件或参数格式有误。"
    fix: "在较新版本中使用模型教程指定的 --tool-call-parser，调大 max_tokens，或去掉 tools、流式输出再请求；若在启动时，请检查该文件或参数的引号。"
- id: plugin-not-loaded
  error: 'Failed to load plugin \w+'
  features: false
  blame: install
  certainty: inferred
  source: *message
  en:
    title: "vLLM cannot import a plugin: {error}"
    cause: "CANN is not sourced, or vLLM and the plugin are of versions that do not match."
    fix: "Source CANN's set_env.sh, run `python -c 'import torch_npu, vllm_ascend'` to see the error, and install matching versions.[[ {pair}]]"
  zh:
    title: "vLLM 无法导入某个插件：{error}"
    cause: "没有 source CANN，或 vLLM 与该插件版本不配套。"
    fix: "source CANN 的 set_env.sh，用 `python -c 'import torch_npu, vllm_ascend'` 查看报错，并安装配套的版本。[[{pair}]]"
- id: message-names-a-setting
  error: '^(?:ValueError|AssertionError|RuntimeError): .*(?: --[a-z]+-?[a-z]|[Pp]lease (?:set|use|specify|disable|enable|increase|reduce|install))'
  blame: launch
  certainty: inferred
  source: *message
  en: *refused
  zh: *refused_zh
- id: import-failed
  error: '^(?:Import ?|ModuleNotFound)Error|^Failed to import|cann?.?t import '
  features: false
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "An import failed: {error}"
    cause: "A package is missing, or its version does not match the code that imports it."
    fix: *match
  zh:
    title: "导入失败：{error}"
    cause: "缺少某个包，或其版本与导入它的代码不配套。"
    fix: *match_zh
- id: hccl-logs-an-error
  error: '\[ERROR\] HCC[LP]\(|^EI9999|call hccl api failed|HCCL function error'
  blame: host
  certainty: inferred
  source: *message
  en:
    title: "HCCL, which connects the NPUs, reports an error: {error}"
    cause: "Another rank has died, or the links between the NPUs, or their addresses, are not set up."
    fix: "Look for an earlier error in the other ranks' logs, and stop leftover workers. Check the links and addresses with hccn_tool, and set HCCL_IF_IP and HCCL_SOCKET_IFNAME on each node. A run on one NPU rules it out."
  zh:
    title: "连接各 NPU 的 HCCL 报错：{error}"
    cause: "其他 rank 已退出，或 NPU 之间的链路、地址未配置好。"
    fix: "在其他 rank 的日志中查找更早的错误，并清理残留的 worker。用 hccn_tool 检查链路和地址，在每个节点设置 HCCL_IF_IP 和 HCCL_SOCKET_IFNAME。单卡运行可排除它。"
# These are taken only where nothing points to a feature. They go by the phase, or by the type alone.
- id: install-failed
  phases: [install]
  last_resort: true
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "The package's build script failed: {error}"
    cause: "The build needs CANN sourced, the release's torch and torch-npu, a C++ compiler and the chip's name."
    fix: "Source CANN's set_env.sh, install requirements.txt first, set SOC_VERSION, and build with --no-build-isolation; or use the release's image.[[ {pair}]]"
  zh:
    title: "软件包的构建脚本失败：{error}"
    cause: "构建需要已 source 的 CANN、配套的 torch 和 torch-npu、C++ 编译器以及芯片型号。"
    fix: "source CANN 的 set_env.sh，先安装 requirements.txt，设置 SOC_VERSION，并加 --no-build-isolation 构建；或使用官方镜像。[[{pair}]]"
- id: start-failed-in-imports
  phases: [import]
  last_resort: true
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "The engine fails while its packages are imported: {error}"
    cause: "No model or flag has been used yet. The versions of vLLM, vllm-ascend, torch-npu or transformers do not match, or CANN is not sourced."
    fix: *match
  zh:
    title: "引擎在导入各个包时出错：{error}"
    cause: "此时尚未用到模型和参数。vLLM、vllm-ascend、torch-npu 或 transformers 版本不配套，或没有 source CANN。"
    fix: *match_zh
- id: start-failed-in-config
  phases: [config]
  last_resort: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "The engine cannot read the launch or the model's config: {error}"
    cause: "The model is newer than this release or its transformers, its config.json is incomplete, or a flag has a value of another version."
    fix: "Use the release, the transformers and the flags that the model's tutorial names, and check the model's folder.[[ {pair}]]"
  zh:
    title: "引擎无法解析启动参数或模型配置：{error}"
    cause: "模型比当前版本或 transformers 更新、config.json 不完整，或某个参数的取值属于其他版本。"
    fix: "使用模型教程指定的版本、transformers 和参数，并检查模型目录。[[{pair}]]"
- id: start-failed-on-devices
  phases: [devices]
  last_resort: true
  blame: host
  certainty: inferred
  source: *traceback
  en:
    title: "A worker cannot set up its NPU or reach the other ranks: {error}"
    cause: "A device is not mapped or is in use, the driver does not match CANN, or the ranks' addresses are wrong."
    fix: "Run `ascend doctor` on the host. Compare ASCEND_RT_VISIBLE_DEVICES and the container's devices, which count from 0, with the parallel sizes, and set HCCL_IF_IP and GLOO_SOCKET_IFNAME on each node."
  zh:
    title: "worker 无法初始化 NPU 或连接其他 rank：{error}"
    cause: "设备未映射或被占用、驱动与 CANN 不配套，或各 rank 的地址有误。"
    fix: "在主机上运行 `ascend doctor`。对照并行规模检查 ASCEND_RT_VISIBLE_DEVICES 和容器内的设备，并在每个节点设置 HCCL_IF_IP 和 GLOO_SOCKET_IFNAME。"
- id: cann-logs-an-error
  error: '\[FUNC:\w+\]\[FILE:|\[ERROR\] (?:OP|GE|FE|TBE|TEFUSION|ASCENDCL|RUNTIME|AICPU)\w*\(|^E[A-Z\d]9999|NPU function error|call acl api failed'
  last_resort: true
  symptom: true
  blame: unknown
  certainty: unresolved
  source: *message
  en:
    title: "CANN reports an error: {error}"
    cause: "Most such errors come from a CANN or driver that does not match the release, or from an operator that does not take this model's dtype or sizes."
    fix: "Use the release's image for this chip, with its driver, and the dtype and sizes of the model's tutorial. Give `ascend doctor` the whole log and ~/ascend/log."
  zh:
    title: "CANN 报错：{error}"
    cause: "这类错误多因 CANN 或驱动与版本不配套，或算子不支持该模型的数据类型或尺寸。"
    fix: "使用对应本芯片的官方镜像及配套驱动，并采用模型教程中的数据类型和规模。把完整日志和 ~/ascend/log 交给 `ascend doctor`。"
- id: start-failed-in-loading
  phases: [load]
  suspects: [model-code, quantization, tensor-parallel]
  last_resort: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "This release cannot build the model or load its weights: {error}"
  zh:
    title: "当前版本无法构建该模型或加载其权重：{error}"
- id: start-failed-in-workers
  phases: [workers]
  suspects: [model-code, quantization, tensor-parallel]
  last_resort: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "A worker failed as it opened its NPU or loaded the model: {error}"
    cause: "The model has not run yet. Usually this release lacks the model or its weight format, vLLM and vllm-ascend do not match, or the NPUs are too few, in use or too small."
    fix: "Use a matching vLLM and vllm-ascend that list the model, and compare the parallel sizes with the free NPUs in `npu-smi info`.[[ {pair}]]"
  zh:
    title: "worker 在打开 NPU 或加载模型时失败：{error}"
    cause: 此时模型尚未运行。通常是当前版本不支持该模型或权重格式、vLLM 与 vllm-ascend 不配套，或 NPU 数量不足、被占用、显存太小。
    fix: "使用支持该模型且相互配套的 vLLM 和 vllm-ascend，并对照 `npu-smi info` 中空闲的 NPU 检查并行规模。[[{pair}]]"
- id: interface-differs
  error: '^(?:Attribute|Type)Error'
  symptom: true
  last_resort: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "The code met an object that it was not written for: {error}"
    cause: "Most often vLLM, vllm-ascend and transformers are of versions that do not match."
    fix: *match
  zh:
    title: "代码遇到了与预期不符的对象：{error}"
    cause: "最常见的原因是 vLLM、vllm-ascend 和 transformers 版本不配套。"
    fix: *match_zh
- id: value-refused
  error: '^ValueError: .*(?i:must|should|invalid|unknown|unrecognized|requires?|cannot|not allowed|only)\b'
  last_resort: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "A check refused a value: {error}"
    cause: "The value usually comes from a flag, from the model's config.json or from the request."
    fix: "Change the setting that the message names, and compare the launch with the model's tutorial for your release."
  zh:
    title: "某项检查拒绝了一个值：{error}"
    cause: "该值通常来自启动参数、模型的 config.json 或请求。"
    fix: "修改报错中提到的设置，并对照当前版本的模型教程检查启动命令。"
- id: engine-refuses
  error: '^(?:Value|Runtime)Error'
  deliberate: true
  raised_in: '^vllm'
  last_resort: true
  blame: launch
  certainty: inferred
  source: *traceback
  en:
    title: "The engine checked for this case, and refuses it: {error}"
    cause: "This release does not handle this model or setting."
    fix: "Change what the message names, or use the release and the launch of the model's tutorial."
  zh:
    title: "引擎检查到这种情况并拒绝继续：{error}"
    cause: "当前版本不处理该模型或设置。"
    fix: "修改报错中提到的内容，或使用模型教程中的版本和启动命令。"
- id: start-failed-in-first-pass
  phases: [profile]
  last_resort: true
  symptom: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "The model's first forward pass, the profile run, failed[[, with {suspect} as the first suspect]]: {error}"
    cause: "It is the first use of each operator, with the largest batch. Usually this release or chip lacks an operator or dtype of the model, CANN's ops package or NNAL does not match, or memory runs out."
    fix: "Use the release's image for this chip, and lower --max-num-batched-tokens and --max-model-len."
  zh:
    title: "模型的首次前向（profile run）失败[[（首先怀疑{suspect}）]]：{error}"
    cause: 这是各算子首次运行，且使用最大的 batch。通常是当前版本或芯片缺少该模型的算子或数据类型、CANN 的 ops 包或 NNAL 不配套，或显存不足。
    fix: 使用对应本芯片的官方镜像，并调低 --max-num-batched-tokens 和 --max-model-len。
- id: start-failed-in-cache
  phases: [kv_cache]
  last_resort: true
  symptom: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "The KV cache cannot be set up[[, with {suspect} as the first suspect]]: {error}"
    cause: "Too little memory is left for it, a KV connector cannot register it, or this release has no layout for this model's cache."
    fix: "Lower --max-model-len, free the card or use more cards, and leave --block-size at its default."
  zh:
    title: "无法初始化 KV cache[[（首先怀疑{suspect}）]]：{error}"
    cause: 留给它的显存不足、KV connector 无法注册它，或当前版本不支持该模型的 cache 布局。
    fix: 调低 --max-model-len，释放该卡或增加卡数，并让 --block-size 保持默认值。
- id: start-failed-in-capture
  phases: [capture]
  suspects: [graphs]
  last_resort: true
  symptom: true
  blame: unknown
  certainty: inferred
  source: *traceback
  en:
    title: "Graph capture failed: {error}"
    cause: "The model has already run once without graphs. Its attention may not support this graph mode, or the graphs use up the streams or the memory."
    fix: "Capture fewer sizes with --cudagraph-capture-sizes, or use --enforce-eager."
  zh:
    title: "图捕获失败：{error}"
    cause: 模型已在非图模式下运行过一次。可能是其 attention 不支持该图模式，或图耗尽了 stream 或显存。
    fix: 用 --cudagraph-capture-sizes 减少捕获尺寸，或使用 --enforce-eager。
- id: library-fails
  raised_in: '^(?!vllm|torch|numpy|python3|ray/|zmq/|uvloop/|pydantic|triton/)(?P<library>\w+)/'
  last_resort: true
  blame: install
  certainty: inferred
  source: *traceback
  en:
    title: "The package {library} fails: {error}"
    cause: "The error lies outside the engine's own code. That package's version may not be the one that the release was tested with."
    fix: "Install the version of {library} that the release's image has; `pip check` shows a broken pin."
  zh:
    title: "软件包 {library} 出错：{error}"
    cause: "错误发生在引擎自身代码之外，该包的版本可能不是当前版本测试所用的。"
    fix: "安装官方镜像所用版本的 {library}；`pip check` 可显示不满足的依赖。"
- id: stack-ends-before-its-cause
  blame: unknown
  certainty: unresolved
  source: *traceback
  through: ':_handle_client_request$'
  raised_in: '^vllm/v1/(?:engine|executor)/'
  last_resort: true
  en:
    title: "The traceback ends in the engine's outer code, before its cause: {error}"
    cause: "These frames only pass a call on to the workers, such as a trainer's update of weights, sleep or profiling."
    fix: "Give `ascend doctor` the whole log, with the workers' own tracebacks. If another program made the call, use the vLLM and vllm-ascend that it names."
  zh:
    title: "调用栈止于引擎的外层代码，没有显示原因：{error}"
    cause: "这些栈帧只是把调用转给 worker，例如训练侧的权重更新、休眠或性能采集。"
    fix: "请把包含 worker 自身调用栈的完整日志交给 `ascend doctor`。若调用来自其他程序，请使用它指定的 vLLM 和 vllm-ascend。"
- id: start-failed
  phases: [starting]
  last_resort: true
  symptom: true
  blame: unknown
  certainty: unresolved
  source: *traceback
  en:
    title: "The engine failed as it started[[, with {suspect} as the first suspect]]: {error}"
    cause: "Most starts fail because this release lacks the model, vLLM, vllm-ascend and CANN do not match, or the NPUs are in use or too small."
    fix: "Use the release's image for this chip, check the free memory with `npu-smi info`, and try a lower --max-model-len.[[ {pair}]]"
  zh:
    title: "引擎启动失败[[（首先怀疑{suspect}）]]：{error}"
    cause: 启动失败多因当前版本不支持该模型，vLLM、vllm-ascend 与 CANN 不配套，或 NPU 被占用、显存太小。
    fix: "使用对应本芯片的官方镜像，用 `npu-smi info` 检查空闲显存，并尝试调低 --max-model-len。[[{pair}]]"
