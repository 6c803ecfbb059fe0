# Log signatures: pip, uv, builds from source, images, and the libraries beneath the engine.
version: 1
knock_on:
- "subprocess-exited-with-error"
- "metadata-generation-failed"
- "did not run successfully"
- "Failed building wheel for"
- "Failed building editable for"
- "Failed to build installable wheels"
- "Could not build wheels for"
- "ninja: build stopped"
- "Ignored the following versions"
- "Ignored the following yanked"
- "when installing build dependencies"
signatures:
- id: cpu-torch-missing
  match:
  - "no version of {wheel:torch(?:vision|audio)?==[0-9.]+[+]cpu}"
  - "satisfies the requirement {wheel:torch(?:vision|audio)?==[0-9.]+[+]cpu}"
  - "No matching distribution found for {wheel:torch(?:vision|audio)?==[0-9.]+[+]cpu}"
  - "Cannot install torch-npu{npu:[^ ]*} and {wheel:torch}{range:[<>=]}"
  - "Cannot install {wheel:torch}{range:[<>=][^ ]*} and torch-npu"
  certainty: inferred
  explains: [torch-pin-conflict, package-not-found, dependency-conflict]
  source: "@install"
  en:
    title: The installer cannot find the {wheel} that torch-npu needs
    cause: On x86, torch-npu needs torch's +cpu build, which only PyTorch's own index has.
    fix: Install that torch first, or add PyTorch's CPU index and the Ascend index with --extra-index-url, as vllm-ascend's installation guide shows. With uv, also pass `--index-strategy unsafe-best-match`.
  zh:
    title: 安装器找不到 torch-npu 需要的 {wheel}
    cause: 在 x86 上，torch-npu 需要 torch 的 +cpu 版本，它只在 PyTorch 自己的软件源上。
    fix: 先安装该 torch；或按 vllm-ascend 安装指南，用 --extra-index-url 加上 PyTorch 的 CPU 源和 Ascend 源。使用 uv 时还需加 `--index-strategy unsafe-best-match`。
- id: download-failed
  match:
  - "Could not fetch URL"
  - "pip._vendor.urllib3.exceptions."
  - "Failed to fetch: `http"
  - "HTTP error {status:[45][0-9][0-9]} while getting"
  - "DO NOT MATCH THE HASHES"
  - "fatal: unable to access 'http"
  - "error: RPC failed; curl"
  - "Each download failed"
  - "error: downloading 'http"
  - "Download step for ... failed"
  certainty: inferred
  survivable: true
  explains: [wheel-not-on-pypi, package-not-found, submodule-missing]
  source: "@install; the messages of pip, uv, git and CMake"
  en:
    title: A download failed during the install
    cause: The index, a mirror or a git host is unreachable or slow, or a proxy is in the way. A build from source also downloads submodules and third-party archives.
    fix: Check the proxy and the certificates, or use a nearer mirror and a longer --timeout. For an offline host, fetch the wheels and submodules elsewhere and build with --no-build-isolation, or use the official image.
  zh:
    title: 安装过程中下载失败
    cause: 软件源、镜像站或 git 服务器不可达或过慢，或受到代理影响。源码构建还会下载子模块和第三方压缩包。
    fix: 检查代理和证书，或换用更近的镜像站并调大 --timeout。离线主机请在别处下载 wheel 和子模块，再用 --no-build-isolation 构建；或使用官方镜像。
- id: index-unreachable
  match: ["after connection broken by .../simple/"]
  near: ["No matching distribution found", "satisfies the requirement"]
  certainty: inferred
  explains: [wheel-not-on-pypi, cpu-torch-missing, package-not-found]
  source: pip's messages
  en:
    title: pip cannot reach its index
    cause: The connection failed, so pip found no version at all. Build isolation downloads the build's requirements even if they are installed.
    fix: Set a reachable index or proxy. Offline, install the requirements first and build with --no-build-isolation.
  zh:
    title: pip 无法连接软件源
    cause: 连接失败，因此 pip 找不到任何版本。即使构建依赖已安装，隔离构建也会重新下载它们。
    fix: 配置可达的软件源或代理。离线时请先装好依赖，再用 --no-build-isolation 构建。
- id: python-or-platform-unsupported
  match:
  - "Package '...requires a different Python:"
  - "is not a supported wheel on this platform"
  - "has no wheels with a matching"
  - "have a source distribution or wheel for the current platform"
  - "does not satisfy Python"
  explains: [package-not-found, dependency-conflict]
  source: "@install"
  en:
    title: A package has no build for this Python or platform
    cause: The Python version, the CPU architecture or glibc is outside what its wheels are made for.
    fix: Make an environment with a Python that the release lists (3.11 suits most), take wheels for `uname -m`, or use the official image.
  zh:
    title: 软件包没有适用于当前 Python 或平台的版本
    cause: Python 版本、CPU 架构或 glibc 不在其 wheel 的支持范围内。
    fix: 用该版本支持的 Python（多数可用 3.11）新建环境，选择与 `uname -m` 对应的 wheel，或使用官方镜像。
- id: soc-version-not-set
  match:
  - "Could not determine chip type"
  - "Get chip info failed"
  - "Unable to recognize chip name"
  - "SOC version is not set"
  - "Undefined soc_version"
  - "Retrive Soc version failed"
  - "SOC_VERSION ... does not support"
  - "Please set the 'SOC_VERSION'"
  - "Please set SOC_VERSION"
  explains: [npu-smi-missing]
  source: "@faq; vllm-ascend's setup.py"
  en:
    title: The build does not know which chip to compile for (SOC_VERSION)
    cause: SOC_VERSION is unset and npu-smi gives no answer, as in `docker build`; or it names a chip that this release or this CANN lacks.
    fix: "Export SOC_VERSION before you install: ascend910b1 for A2, ascend910_9391 for A3, or ascend310p1 for the 310P. `ascend soc` names the chip; the first-generation 910 and the 310B are not supported."
  zh:
    title: 构建时无法确定目标芯片（SOC_VERSION）
    cause: 未设置 SOC_VERSION 且 npu-smi 没有应答（如在 `docker build` 中），或它指定的芯片不被当前版本或 CANN 支持。
    fix: 安装前先导出 SOC_VERSION：A2 用 ascend910b1，A3 用 ascend910_9391，310P 用 ascend310p1。`ascend soc` 可显示芯片型号；第一代 910 和 310B 不受支持。
- id: npu-smi-missing
  match: ["npu-smi: command not found", "npu-smi: not found", "No such file or directory: 'npu-smi'"]
  role: vague
  not_in_warnings: true
  survivable: true
  unless: ["Processed prompts", "Loading safetensors"]
  source: "@faq @install"
  en:
    title: npu-smi is not on the path
    cause: The driver is not installed, or npu-smi is not mounted into this container.
    fix: Mount /usr/local/bin/npu-smi, /usr/local/dcmi and the driver into the container. To build without an NPU, export SOC_VERSION, such as ascend910b1.
  zh:
    title: 找不到 npu-smi
    cause: 驱动未安装，或 npu-smi 没有挂载到容器中。
    fix: 将 /usr/local/bin/npu-smi、/usr/local/dcmi 和驱动挂载到容器。在没有 NPU 的机器上构建时请导出 SOC_VERSION，如 ascend910b1。
- id: build-needs-other-torch
  match:
  - "Expected PyTorch version {wanted}, but found {found}"
  - "Expected PyTorch version"
  - "Retrieve torch version version failed"
  - "pip...show...torch-npu...returned non-zero"
  source: "@install; vllm-ascend's CMakeLists.txt"
  en:
    title: "The build does not find the torch and torch-npu that it needs[[: torch {wanted}, not {found}]]"
    cause: The build checks them exactly. Installing vLLM may have replaced torch, or the build runs another Python than pip's.
    fix: Install this checkout's requirements.txt into the active Python, then build with `pip install --no-build-isolation -e .`.
  zh:
    title: 构建找不到所需的 torch 和 torch-npu[[：需要 torch {wanted}，实际为 {found}]]
    cause: 构建会严格检查它们的版本。可能是安装 vLLM 时替换了 torch，或构建使用的 Python 与 pip 的不同。
    fix: 在当前 Python 中安装源码目录的 requirements.txt，再用 `pip install --no-build-isolation -e .` 构建。
- id: build-lacks-cann
  match:
  - "ascendc_kernel_cmake does not exist"
  - "fatal error: {header:'?(?:acl|aclnn|hccl|register|tiling|graph|exe_graph|opdev|platform|toolchain|experiment)/[^ :']+|'?kernel_operator.h}"
  - "{tool:bisheng|ccec|opc|asc_opc}: command not found"
  - "package configuration file provided by \"ASC\""
  - "ASCEND_HOME_PATH is not set"
  - "No installation path found, should passing"
  certainty: inferred
  source: "@install; vllm-ascend's CMakeLists.txt"
  en:
    title: The build cannot find CANN's headers or compiler
    cause: The CANN toolkit is not sourced, is not installed in full, or is of another version than this source needs.
    fix: Install the CANN toolkit and ops package that the release lists, `source /usr/local/Ascend/ascend-toolkit/set_env.sh`, remove the build folders and build again; or use the official image.
  zh:
    title: 构建找不到 CANN 的头文件或编译器
    cause: CANN toolkit 没有 source、安装不完整，或版本与源码要求不符。
    fix: 安装该版本配套的 CANN toolkit 和 ops 包，执行 `source /usr/local/Ascend/ascend-toolkit/set_env.sh`，删除构建目录后重新构建；或使用官方镜像。
- id: submodule-missing
  match: ["fatal error: ...catlass/", "into submodule path ... failed", "Unable to find current revision in submodule", "third_party/catlass: No such file"]
  certainty: inferred
  source: "@install"
  en:
    title: A git submodule of the source is missing
    cause: The custom operators need catlass, which a plain clone or an archive lacks, and which the build could not fetch.
    fix: Run `git submodule update --init --recursive` where there is a network, and build again.
  zh:
    title: 源码缺少 git 子模块
    cause: 自定义算子依赖 catlass，普通 clone 或源码压缩包中没有它，构建时也未能下载。
    fix: 在有网络的环境中执行 `git submodule update --init --recursive`，然后重新构建。
- id: build-tool-missing
  match:
  - "Cannot find CMake executable"
  - "No CMAKE_{language}_COMPILER could be found"
  - "_COMPILER not set, after EnableLanguage"
  - "CMAKE_MAKE_PROGRAM is not set"
  - "unable to find a build program"
  - "CMake {version} or higher is required"
  - "{tool:cmake|ninja|g?make|gcc|[gc][+][+]|patch|pigz|dos2unix}: command not found"
  - "No such file or directory: '{tool:cmake|ninja|g?make|gcc|[gc][+][+]|clang[+]*}'"
  - "Failed to find C compiler"
  - "Failed to find C++ compiler"
  - "No working C++ compiler found"
  - "Neither clang++ nor g++"
  - "{tool:Python[.]h|numa[.]h}: No such file"
  - "Python.h' file not found"
  - "Could NOT find Python"
  - "package configuration file provided by \"pybind11\""
  - "fatal error: '{tool:cstdint|cstddef|type_traits|cmath|iostream|vector|string}' file not found"
  certainty: inferred
  not_in_warnings: true
  survivable: true
  source: "@install"
  en:
    title: "A build tool or a system header is missing[[: {tool}]]"
    cause: Building vllm-ascend, and compiling Triton kernels at run time, need gcc, g++ with its headers, CMake 3.26, ninja and Python's headers.
    fix: "Install gcc, g++, cmake, ninja-build, libnuma-dev and python3-dev (with yum: gcc-c++, numactl-devel and python3-devel), and pybind11 with pip. If g++ is there, put its header folders on CPLUS_INCLUDE_PATH."
  zh:
    title: 缺少构建工具或系统头文件[[：{tool}]]
    cause: 构建 vllm-ascend 以及运行时编译 Triton 算子，都需要 gcc、g++ 及其头文件、CMake 3.26、ninja 和 Python 头文件。
    fix: 安装 gcc、g++、cmake、ninja-build、libnuma-dev 和 python3-dev（yum 下为 gcc-c++、numactl-devel 和 python3-devel），并用 pip 安装 pybind11。若已有 g++，请把其头文件目录加入 CPLUS_INCLUDE_PATH。
- id: compiler-too-old
  match:
  - "error: unrecognized command{gap:[ -]}line option"
  - "too old version of GCC"
  - "or later compatible compiler is required"
  - "You need C++17 to compile"
  - "fatal error: filesystem: No such"
  - "invalid feature modifier"
  - "requires the language dialect"
  certainty: inferred
  source: "@install"
  en:
    title: The C++ compiler is too old
    cause: It lacks a language feature or an option that the source uses.
    fix: Install gcc and g++ 9 or later, name them in CC and CXX, and build in a clean folder; or use the official image.
  zh:
    title: C++ 编译器太旧
    cause: 它不支持源码用到的语言特性或选项。
    fix: 安装 9 或更新版本的 gcc 和 g++，用 CC 和 CXX 指定，并在干净的目录中构建；或使用官方镜像。
- id: compiler-killed
  match: ["Killed signal terminated program", "Killed (program cc1", "virtual memory exhausted"]
  certainty: inferred
  explains: [triton-launcher-crash]
  source: GCC's messages
  en:
    title: The compiler was killed, probably for lack of memory
    cause: The build runs one compiler for each core.
    fix: Build with `MAX_JOBS=4`, or give the container more memory.
  zh:
    title: 编译器被杀死，很可能是内存不足
    cause: 构建会为每个核启动一个编译进程。
    fix: 用 `MAX_JOBS=4` 构建，或给容器更多内存。
- id: vllm-built-for-another-device
  match:
  - "Unknown runtime environment"
  - "CUDA_HOME is not set"
  - "CUDA_HOME environment variable is not set"
  - "Cannot find CUDA_HOME"
  - "vLLM CPU backend requires"
  - "Failed to build ...{package:xformers|flashinfer}"
  certainty: inferred
  not_in_warnings: true
  source: "@install"
  en:
    title: vLLM is being built for CUDA or the CPU
    cause: Without VLLM_TARGET_DEVICE, vLLM's build compiles kernels for another device, which Ascend does not use.
    fix: Install vLLM from its source with `VLLM_TARGET_DEVICE=empty pip install -e .`, then vllm-ascend.
  zh:
    title: vLLM 正在为 CUDA 或 CPU 构建
    cause: 未设置 VLLM_TARGET_DEVICE 时，vLLM 会为其他设备编译算子，而 Ascend 用不到它们。
    fix: 用 `VLLM_TARGET_DEVICE=empty pip install -e .` 从源码安装 vLLM，再安装 vllm-ascend。
- id: build-folder-stale
  match:
  - "CMakeCache.txt is different than the directory"
  - "Does not match the generator used previously"
  - "used to generate cache"
  - "ld.lld: error: ...unknown file type"
  certainty: inferred
  source: "@faq"
  en:
    title: The build folder is left from another build
    cause: It holds the paths, the generator or the objects of an earlier build.
    fix: Remove build and csrc/build in the checkout, and build again.
  zh:
    title: 构建目录是上一次构建残留的
    cause: 其中保留着上一次构建的路径、生成器或目标文件。
    fix: 删除源码目录下的 build 和 csrc/build，然后重新构建。
- id: version-not-in-git
  match: ["setuptools-scm was unable to detect version"]
  source: setuptools-scm's message
  en:
    title: The build cannot tell the source's version
    cause: The version comes from git's tags, which an archive or a copied folder lacks.
    fix: Build from a git clone with its tags, or export SETUPTOOLS_SCM_PRETEND_VERSION=x.y.z.
  zh:
    title: 构建无法确定源码的版本号
    cause: 版本号取自 git 标签，而压缩包或拷贝的目录中没有。
    fix: 从带标签的 git clone 构建，或导出 SETUPTOOLS_SCM_PRETEND_VERSION=x.y.z。
- id: package-not-found
  match:
  - "No matching distribution found for {wheel:[^ ;]+}"
  - "Could not find a version that satisfies the requirement {wheel:[^ ;]+}"
  - "there is no version of {wheel:[^ ;,]+}"
  - "{wheel} was not found in the package registry"
  certainty: inferred
  explains: [dependency-conflict]
  source: "@install"
  en:
    title: The installer cannot find {wheel}
    cause: The index has no such version for this Python, CPU architecture and glibc. A mirror may lag, and some of the pins are only on the Ascend index or PyTorch's.
    fix: Check the version, and that the release supports your Python. Upgrade pip, and add the indexes of vllm-ascend's installation guide with --extra-index-url; or install from source, or use the official image.
  zh:
    title: 安装器找不到 {wheel}
    cause: 软件源中没有适用于当前 Python、CPU 架构和 glibc 的该版本。镜像站可能滞后，部分依赖只在 Ascend 源或 PyTorch 源上。
    fix: 核对版本号，并确认该版本支持当前 Python。升级 pip，用 --extra-index-url 加上 vllm-ascend 安装指南中的软件源；或从源码安装，或使用官方镜像。
- id: dependency-conflict
  match:
  - "have conflicting dependencies"
  - "ResolutionImpossible"
  - "ERROR: Cannot install "
  - "The conflict is caused by:"
  - "No solution found when resolving"
  - "requirements are unsatisfiable"
  - "resolution-too-deep"
  - "ResolutionTooDeep"
  role: vague
  certainty: inferred
  source: "@install @versions"
  en:
    title: The packages' requirements contradict each other
    cause: vLLM and vllm-ascend pin torch, numpy, opencv and transformers differently, so one command often cannot satisfy both.
    fix: "In a fresh environment, install a matching pair in separate commands: vLLM first (from source, with VLLM_TARGET_DEVICE=empty), then vllm-ascend. Relax the pin that the message names, or use the official image."
  zh:
    title: 各软件包的依赖互相冲突
    cause: vLLM 与 vllm-ascend 对 torch、numpy、opencv 和 transformers 的版本要求不同，一条命令往往无法同时满足。
    fix: 在新环境中分两条命令安装配套版本：先装 vLLM（源码安装时设置 VLLM_TARGET_DEVICE=empty），再装 vllm-ascend。放宽报错中的版本限制，或使用官方镜像。
- id: torch-companion-mismatch
  match:
  - "operator torchvision::nms does not exist"
  - "partially initialized module 'torchvision'"
  - "torchaudio...: undefined symbol"
  - "Could not load this library: ...torchaudio"
  certainty: inferred
  not_in_warnings: true
  survivable: true
  source: "@install; torchvision's table of versions"
  en:
    title: torchvision or torchaudio was built for another torch
    cause: Installing vLLM and then vllm-ascend changes torch, and may leave these behind.
    fix: Install the torchvision and torchaudio that go with the installed torch, from the same index (the +cpu builds on x86).
  zh:
    title: torchvision 或 torchaudio 与 torch 版本不配套
    cause: 先装 vLLM 再装 vllm-ascend 会改变 torch 的版本，而这两个包可能没有随之更新。
    fix: 从同一软件源安装与当前 torch 配套的 torchvision 和 torchaudio（x86 上用 +cpu 版本）。
- id: transformers-too-new
  match: ["is already used by a Transformers {what:config|model}", "has no attribute all_special_tokens_extended"]
  certainty: inferred
  not_in_warnings: true
  source: "@notes"
  en:
    title: transformers is newer than this vLLM can use
    cause: vLLM registers a model that this transformers already has, or uses a part that it has dropped.
    fix: Install the transformers that your vllm-ascend release pins (for aimv2, one before 4.54), or upgrade vLLM and vllm-ascend together.
  zh:
    title: transformers 版本对当前 vLLM 来说太新
    cause: vLLM 注册了该 transformers 已有的模型，或使用了它已删除的接口。
    fix: 安装 vllm-ascend 指定的 transformers 版本（aimv2 的问题需低于 4.54），或同时升级 vLLM 和 vllm-ascend。
- id: numpy-binary-mismatch
  match: ["numpy.dtype size changed", "multiarray failed to import", "Numba needs NumPy", "RuntimeError: Numpy is not available"]
  certainty: inferred
  not_in_warnings: true
  survivable: true
  source: numpy's messages
  en:
    title: A compiled package was built for another numpy
    cause: A later install changed numpy's version, often by way of opencv.
    fix: Install the numpy that your vllm-ascend release pins, and reinstall the package that the traceback names.
  zh:
    title: 某个编译型软件包与 numpy 版本不配套
    cause: 后续的安装改变了 numpy 的版本，常由 opencv 引起。
    fix: 安装 vllm-ascend 指定的 numpy 版本，并重装调用栈中的那个包。
- id: cann-python-package-missing
  match: ["Failed to import Python module...No module named '{module}'", "EC0010...No module named "]
  explains: [compiler-init-failed, platform-init-failed, numpy-2-compiler]
  source: "@install"
  en:
    title: "CANN's operator compiler lacks a Python module[[: {module}]]"
    cause: The compiler runs inside the engine's Python, and needs packages that CANN does not install.
    fix: Run `pip install attrs decorator sympy cffi pyyaml psutil protobuf scipy absl-py`. If the module is te or tbe, source CANN's set_env.sh and do not overwrite PYTHONPATH.
  zh:
    title: CANN 的算子编译器缺少 Python 模块[[：{module}]]
    cause: 该编译器运行在引擎的 Python 中，依赖一些 CANN 不会安装的包。
    fix: 执行 `pip install attrs decorator sympy cffi pyyaml psutil protobuf scipy absl-py`。若缺少的是 te 或 tbe，请 source CANN 的 set_env.sh，且不要覆盖 PYTHONPATH。
- id: system-library-too-old
  match: ["version `{version:(?:GLIBC|CXXABI)[A-Z_0-9.]+}' not found"]
  not_in_warnings: true
  survivable: true
  explains: [torch-npu-import-failed, no-platform]
  source: the dynamic loader's message
  en:
    title: "The system's C or C++ library is too old: it lacks {version}"
    cause: A binary was built on a newer system. A conda environment, or a mount of the host's /usr/lib64, may also hide a newer library.
    fix: Put a newer libstdc++ first on LD_LIBRARY_PATH, build the package on this system, or use the official image.
  zh:
    title: 系统的 C 或 C++ 库太旧：缺少 {version}
    cause: 二进制文件是在更新的系统上构建的。conda 环境或挂载宿主机的 /usr/lib64 也可能遮蔽较新的库。
    fix: 把较新的 libstdc++ 放到 LD_LIBRARY_PATH 最前面，在本系统上重新构建该包，或使用官方镜像。
- id: static-tls-full
  match: ["{library:[^ :]+}: cannot allocate memory in static TLS block"]
  not_in_warnings: true
  survivable: true
  explains: [torch-npu-import-failed, no-platform]
  source: the dynamic loader's message
  en:
    title: A library was loaded too late for its thread-local storage (static TLS)
    cause: On aarch64, glibc keeps little room for libraries that are loaded late. The host's memory is not short.
    fix: "`export LD_PRELOAD={library}:$LD_PRELOAD`"
  zh:
    title: 库加载过晚，线程局部存储（static TLS）不足
    cause: 在 aarch64 上，glibc 为后加载的库预留的空间很少，与主机内存无关。
    fix: "`export LD_PRELOAD={library}:$LD_PRELOAD`"
- id: opencv-needs-display
  match: ["libGL.so.1: cannot open", "libgthread-2.0.so.0: cannot open", "libxcb.so.1: cannot open"]
  certainty: inferred
  not_in_warnings: true
  survivable: true
  source: opencv-python's manual
  en:
    title: OpenCV needs a desktop library that this system lacks
    cause: opencv-python is installed in place of its headless build.
    fix: Uninstall opencv-python and reinstall opencv-python-headless, or install the library (libgl1, or mesa-libGL).
  zh:
    title: OpenCV 需要本系统没有的桌面库
    cause: 安装的是 opencv-python，而不是其 headless 版本。
    fix: 卸载 opencv-python 并重装 opencv-python-headless，或安装该库（libgl1 或 mesa-libGL）。
- id: image-unusable
  match: ["exec format error", "no matching manifest for", "manifest unknown", "archive/tar: invalid tar header"]
  certainty: inferred
  source: "@faq"
  en:
    title: The image cannot be pulled or run on this host
    cause: Its tag does not exist, it is for another CPU architecture, or this Docker is too old to unpack it.
    fix: Check the tag, and pull with the --platform of `uname -m`. For a bad tar header, upgrade Docker, or `docker save` the image on another host and load it here.
  zh:
    title: 镜像无法在本机拉取或运行
    cause: 标签不存在、镜像对应其他 CPU 架构，或 Docker 太旧无法解包。
    fix: 核对标签，并按 `uname -m` 用 --platform 拉取。若提示 tar header 无效，请升级 Docker，或在其他主机上 `docker save` 后再导入。
- id: container-device-missing
  match: ["error gathering device information while adding custom device"]
  source: "@install"
  en:
    title: Docker is asked for a device that the host lacks
    cause: The card has another number, or the driver is not loaded.
    fix: Map only what `ls /dev/davinci*` lists. If it lists nothing, reinstall the driver, as is needed after a kernel upgrade.
  zh:
    title: Docker 要映射的设备在宿主机上不存在
    cause: 卡的编号不同，或驱动没有加载。
    fix: 只映射 `ls /dev/davinci*` 列出的设备。若没有任何设备，请重装驱动（内核升级后需要重装）。
exceptions:
- id: cuda-build-installed
  error: 'Two accelerators cannot be used|lib(?:cudart|cublas\w*|cudnn|nccl|c10_cuda|torch_cuda)\.so[\d.]*: cannot open'
  blame: install
  features: false
  certainty: inferred
  source: "@install; torch's check of accelerators"
  en:
    title: "A package is a build for CUDA: {error}"
    cause: The default wheels of torch, torchvision, torchaudio and Mooncake are for NVIDIA's GPUs, and installing vLLM pulls some of them in.
    fix: Replace the package that the traceback names with its +cpu build, of torch-npu's version, or with its build for Ascend.
  zh:
    title: 某个软件包是 CUDA 版本：{error}
    cause: torch、torchvision、torchaudio 和 Mooncake 的默认 wheel 面向 NVIDIA GPU，安装 vLLM 时会带入其中一些。
    fix: 把调用栈中的包换成与 torch-npu 配套的 +cpu 版本，或其 Ascend 版本。
- id: registered-twice
  error: 'Only one platform plugin|Duplicate op name|same name and overload name multiple times|Only a single TORCH_LIBRARY|Duplicated timeseries'
  blame: install
  features: false
  certainty: inferred
  source: vLLM's registries of platforms and operators
  en:
    title: "A platform or an operator is registered twice: {error}"
    cause: Two plugins, or two copies of vllm-ascend, are installed; or this vLLM already has what this vllm-ascend adds.
    fix: Uninstall vllm-ascend and other platform plugins until `pip list` shows none, then install the one that matches your vLLM. VLLM_PLUGINS chooses among plugins.
  zh:
    title: 平台或算子被重复注册：{error}
    cause: 安装了两个插件或两份 vllm-ascend；或当前 vLLM 已自带 vllm-ascend 要添加的内容。
    fix: 卸载 vllm-ascend 和其他平台插件，直到 `pip list` 中不再出现，再安装与 vLLM 配套的那一个。VLLM_PLUGINS 可用于选择插件。
- id: triton-ascend-mismatch
  error: 'Failed to resolve Triton op|(?:module|from|named) ''triton\.[\w.]+''|find executable bishengir|Device properties not initialized'
  blame: install
  features: false
  certainty: inferred
  source: vllm-ascend's triton_utils.py; triton-ascend's back end
  en:
    title: "Triton is not the triton-ascend that this release needs: {error}"
    cause: It is of another version, plain triton has overwritten it, or CANN's compiler for it is not on the path.
    fix: Run `pip uninstall -y triton triton-ascend`, install the triton-ascend that your release pins, source CANN's set_env.sh, and delete ~/.triton/cache.[[ {pair}]]
  zh:
    title: Triton 不是当前版本所需的 triton-ascend：{error}
    cause: 其版本不符、被社区版 triton 覆盖，或 CANN 中对应的编译器不在路径中。
    fix: 执行 `pip uninstall -y triton triton-ascend`，安装该版本指定的 triton-ascend，source CANN 的 set_env.sh，并删除 ~/.triton/cache。[[{pair}]]
- id: compile-cache-stale
  error: 'torch_compile_cache|\.torchair_cache|\.triton/cache/.*(?:No such|too short|invalid ELF)|No such file.*\.triton/cache'
  blame: install
  features: false
  certainty: inferred
  source: vLLM's and Triton's caches
  en:
    title: "A cache of compiled code is stale or damaged: {error}"
    cause: Another version or launch wrote it, or several instances share its folder.
    fix: Delete ~/.cache/vllm/torch_compile_cache, ~/.triton/cache and any .torchair_cache. Give each instance its own VLLM_CACHE_ROOT and TRITON_CACHE_DIR.
  zh:
    title: 编译缓存已过期或损坏：{error}
    cause: 它由其他版本或启动配置生成，或多个实例共用了该目录。
    fix: 删除 ~/.cache/vllm/torch_compile_cache、~/.triton/cache 和 .torchair_cache，并为每个实例设置各自的 VLLM_CACHE_ROOT 和 TRITON_CACHE_DIR。
- id: threads-refused
  error: 'pthread_create failed|Invalid thread pool|Thread creation failed'
  blame: host
  features: false
  certainty: inferred
  source: the messages of OpenBLAS, OpenMP and torch
  en:
    title: "A library cannot start its threads: {error}"
    cause: An old Docker forbids the system call that a new glibc uses, the container's limit of processes is reached, or a forked worker inherited OpenMP's pool.
    fix: Upgrade Docker or raise its --pids-limit. Set OMP_NUM_THREADS=1 and VLLM_WORKER_MULTIPROC_METHOD=spawn.
  zh:
    title: 某个库无法创建线程：{error}
    cause: 旧版 Docker 禁止了新版 glibc 使用的系统调用、容器进程数已达上限，或 fork 出的 worker 继承了 OpenMP 线程池。
    fix: 升级 Docker 或调高 --pids-limit，并设置 OMP_NUM_THREADS=1 和 VLLM_WORKER_MULTIPROC_METHOD=spawn。
- id: custom-operators-do-not-build
  error: 'build_aclnn|OpFileNotExistsError|Opc tool compile failed|CPack Error|ascendc_\w+\.py|ops?[-_]transformer.*(?:[Ee]rror|failed)'
  blame: install
  features: false
  certainty: inferred
  source: "@faq @install"
  en:
    title: "vllm-ascend's custom operators do not build: {error}"
    cause: They need the release's own CANN, the git submodules, a network for third-party archives, and the right SOC_VERSION.
    fix: Source CANN's set_env.sh, run `git submodule update --init --recursive`, remove csrc/build, and run `pip install -v --no-build-isolation -e .` to see the first error. The official image needs no build.
  zh:
    title: vllm-ascend 的自定义算子构建失败：{error}
    cause: 构建需要配套的 CANN、git 子模块、可下载第三方包的网络，以及正确的 SOC_VERSION。
    fix: source CANN 的 set_env.sh，执行 `git submodule update --init --recursive`，删除 csrc/build，再用 `pip install -v --no-build-isolation -e .` 查看第一条错误。官方镜像无需构建。
- id: build-requirements-not-installed
  error: '[Ii]nstall(?:ing)? build dependencies|Ignored the following (?:yanked )?versions|Failed to resolve requirements from'
  blame: install
  features: false
  certainty: inferred
  source: "@install"
  en:
    title: "pip cannot install what the build requires: {error}"
    cause: An isolated build fetches torch-npu, triton-ascend and the rest anew, and the configured index lacks a pinned version for this Python.
    fix: Add the Ascend index and PyTorch's CPU index of the installation guide with --extra-index-url, or install requirements.txt first and build with `pip install --no-build-isolation -e .`.
  zh:
    title: pip 无法安装构建所需的依赖：{error}
    cause: 隔离构建会重新下载 torch-npu、triton-ascend 等依赖，而当前软件源缺少适用于本 Python 的指定版本。
    fix: 用 --extra-index-url 加上安装指南中的 Ascend 源和 PyTorch CPU 源；或先安装 requirements.txt，再用 `pip install --no-build-isolation -e .` 构建。
- id: build-failed
  error: 'subprocess-exited-with-error|metadata-generation-failed|did not run successfully|Failed (?:building|to build)|Could not build wheels|ninja: (?:build stopped|error)|CMake (?:Error|configuration failed)|(?:Build|Install) library failed|Command .{0,40}\b(?:cmake|ninja|g?make)\b|g?make(?:\[\d+\])?: \*\*\*|ld returned \d+ exit|ld(?:\.lld)?: (?:error|cannot find)'
  blame: install
  features: false
  certainty: inferred
  source: "@faq @install"
  en:
    title: "A build from source failed: {error}"
    cause: The compiler's or CMake's own error stands above this line. Usually CANN is not sourced or is not the release's version, torch-npu differs from the pin, SOC_VERSION is wrong, or an old build folder is in the way.
    fix: Source the set_env.sh of CANN and NNAL, install requirements.txt, remove the build folders, and run `pip install -v --no-build-isolation -e .`. vLLM itself needs VLLM_TARGET_DEVICE=empty. A wheel or the official image needs no build.
  zh:
    title: 源码构建失败：{error}
    cause: 编译器或 CMake 的具体错误在这一行之上。常见原因是 CANN 未 source 或版本不配套、torch-npu 版本不符、SOC_VERSION 有误，或残留了旧的构建目录。
    fix: source CANN 和 NNAL 的 set_env.sh，安装 requirements.txt，删除构建目录，再执行 `pip install -v --no-build-isolation -e .`。vLLM 本身需要设置 VLLM_TARGET_DEVICE=empty。使用 wheel 或官方镜像则无需构建。
- id: driver-outdated
  error: '[Dd]river [Vv]ersion.* (?:is invalid|not support|too low)|upgrade .{0,20}driver|driver and firmware (?:packages|do not match)'
  blame: host
  features: false
  certainty: inferred
  source: "@install"
  en:
    title: "The driver refuses a call of CANN's: {error}"
    cause: Most often the host's driver and firmware are older than this CANN needs, or only a part of the driver is mounted.
    fix: Upgrade the driver and firmware to the HDK that is paired with your CANN. `ascend doctor` on the host checks the versions and the mounts.
  zh:
    title: 驱动拒绝了 CANN 的调用：{error}
    cause: 最常见的原因是宿主机的驱动和固件比当前 CANN 要求的旧，或驱动只挂载了一部分。
    fix: 将驱动和固件升级到与 CANN 配套的 HDK。在主机上运行 `ascend doctor` 可检查版本和挂载。
- id: requirement-not-met
  error: 'pip.s dependency resolver|, but you have .* incompatible|is required for a normal functioning of this module|VersionConflict'
  blame: install
  features: false
  certainty: inferred
  source: "@install"
  en:
    title: "An installed package is outside what another requires: {error}"
    cause: A later install replaced it. vLLM and vllm-ascend pin some packages differently, and pip's complaint alone need not do harm.
    fix: Install vLLM first and vllm-ascend last, and keep vllm-ascend's pins. `ascend doctor` on the host shows which differences matter.
  zh:
    title: 已安装的包不满足另一个包的要求：{error}
    cause: 后续的安装替换了它。vLLM 与 vllm-ascend 对部分包的版本要求不同，仅有 pip 的提示未必有害。
    fix: 先装 vLLM，最后装 vllm-ascend，并以 vllm-ascend 的版本要求为准。在主机上运行 `ascend doctor` 可看到哪些差异有影响。
- id: returned-values-differ
  error: '(?:too many|not enough) values to unpack'
  blame: engine
  symptom: true
  certainty: inferred
  source: Python's message
  en:
    title: "A function returns another number of values than its caller takes[[, in {feature}]]: {error}"
    cause: Either vLLM, vllm-ascend and torch-npu do not match, or this model or feature takes a path whose values have another form.
    fix: Install matching versions (`ascend doctor` on the host compares them).[[ {pair}]]
  zh:
    title: 函数返回值的个数与调用方不符[[（{feature}）]]：{error}
    cause: 可能是 vLLM、vllm-ascend 与 torch-npu 版本不配套，也可能是该模型或功能走到了返回值形式不同的路径。
    fix: 安装配套的版本（在主机上运行 `ascend doctor` 可比对）。[[{pair}]]
- id: patched-class-not-sent
  error: '(?s)Can''t pickle .*(?:not the same object|attribute lookup)'
  blame: engine
  features: false
  suspects: [speculation, kv-transfer]
  certainty: inferred
  source: Python's pickle; vllm-ascend's patches
  en:
    title: "A class that vllm-ascend replaces cannot be sent to another process: {error}"
    cause: Some code imported vLLM's own class before the patch replaced it. An optional feature, such as a speculative method or a KV connector, or a vLLM that does not match, can do that.
    fix: Install matching versions of vLLM and vllm-ascend, and try without that feature.[[ {pair}]]
  zh:
    title: 被 vllm-ascend 替换的类无法发送到其他进程：{error}
    cause: 有代码在补丁生效前导入了 vLLM 原有的类。投机解码方法、KV 连接器等可选功能，或不配套的 vLLM，都可能导致。
    fix: 安装配套的 vLLM 和 vllm-ascend，并尝试关闭该功能。[[{pair}]]
