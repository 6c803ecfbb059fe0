# Log signatures: installation and versions. Within and across files, the more specific comes first.
version: 1
signatures:
- id: libatb-missing
  match: ["libatb.so: cannot open", "Please check that the nnal package is installed"]
  source: "@faq #152 #10525"
  en:
    title: libatb.so cannot be loaded
    cause: NNAL, which holds the ATB operators, is not installed, or its set_env.sh was not sourced in the shell that started the engine.
    fix: Install the NNAL of your CANN version, then `source /usr/local/Ascend/nnal/atb/set_env.sh`.
  zh:
    title: 无法加载 libatb.so
    cause: 未安装 NNAL（ATB 算子库），或启动引擎的 shell 没有 source 它的 set_env.sh。
    fix: 安装与 CANN 同版本的 NNAL，然后执行 `source /usr/local/Ascend/nnal/atb/set_env.sh`。
- id: driver-library-missing
  match: ["{library:lib(?:ascend_hal|dcmi|drvdsmi_host)}.so: cannot open"]
  hints: ["libascend_hal.so...not found", "{error:Import|OS}Error: ...libascend_hal.so", "cannot find -lascend_hal"]
  source: "@install"
  explains: [torch-npu-import-failed, no-platform]
  en:
    title: "A driver library cannot be loaded[[: {library}.so]]"
    cause: The NPU driver is not installed, is not mounted into this container, or its libraries are not on the loader's path.
    fix: Mount /usr/local/Ascend/driver/lib64 into the container (or install the driver), and add /usr/local/Ascend/driver/lib64/driver and /usr/local/Ascend/driver/lib64/common to LD_LIBRARY_PATH.
  zh:
    title: "无法加载驱动库[[：{library}.so]]"
    cause: NPU 驱动未安装、未挂载到容器，或驱动库不在加载路径中。
    fix: 将 /usr/local/Ascend/driver/lib64 挂载到容器（或安装驱动），并把 /usr/local/Ascend/driver/lib64/driver 和 /usr/local/Ascend/driver/lib64/common 加入 LD_LIBRARY_PATH。
- id: cann-not-sourced
  match: ["{library:lib(?:hccl|ascendcl|acl_op_compiler|acl_tdt_channel|ge_runner|graph|opapi|runtime)}.so: cannot open", "Please check that the cann package is installed"]
  source: "@faq #262"
  explains: [torch-npu-import-failed, no-platform]
  en:
    title: "CANN's libraries cannot be loaded[[: {library}.so]]"
    cause: CANN is not installed, or its set_env.sh was not sourced, so torch_npu cannot be imported.
    fix: Run `source /usr/local/Ascend/ascend-toolkit/set_env.sh` (from CANN 8.5, /usr/local/Ascend/cann/set_env.sh) in the shell that starts the engine.
  zh:
    title: "无法加载 CANN 的库[[：{library}.so]]"
    cause: 未安装 CANN，或没有 source 它的 set_env.sh，因此无法导入 torch_npu。
    fix: 在启动引擎的 shell 中执行 `source /usr/local/Ascend/ascend-toolkit/set_env.sh`（CANN 8.5 起为 /usr/local/Ascend/cann/set_env.sh）。
- id: mooncake-library-missing
  match: ["{library:ascend_transport|libtransfer_engine|libmooncake_[a-z]+}.so: cannot open"]
  certainty: verified
  explains: [kv-library-missing]
  source: "#6949"
  en:
    title: Mooncake's {library}.so cannot be loaded
    cause: The KV connector's library is in /usr/local/lib, which is not on the loader's path.
    fix: "`export LD_LIBRARY_PATH=/usr/local/lib:$LD_LIBRARY_PATH`"
  zh:
    title: 无法加载 Mooncake 的 {library}.so
    cause: KV 连接器的库位于 /usr/local/lib，而该目录不在加载路径中。
    fix: "`export LD_LIBRARY_PATH=/usr/local/lib:$LD_LIBRARY_PATH`"
- id: cann-lacks-symbol
  match: ["undefined symbol: {symbol:(?:acl|rt[A-Z]|Hccl)[A-Za-z0-9_]+}"]
  survivable: true
  certainty: inferred
  source: the message itself
  explains: [plugin-kernels-missing, stale-extension, torch-npu-import-failed, no-platform]
  en:
    title: "The CANN in use is older than the packages were built for: it lacks {symbol}"
    cause: "The loader found another CANN than the release's, often the host's, mounted over the image's or earlier on LD_LIBRARY_PATH."
    fix: "Use the image's own CANN, and mount only the driver from the host. Otherwise install the CANN of your release, source only its set_env.sh, and rebuild vllm-ascend."
  zh:
    title: "当前 CANN 比各软件包构建时所用的旧：缺少 {symbol}"
    cause: "加载到的不是配套的 CANN，常见原因是主机的 CANN 被挂载覆盖了镜像内的，或在 LD_LIBRARY_PATH 中更靠前。"
    fix: "使用镜像自带的 CANN，只从主机挂载驱动。否则请安装配套的 CANN，只 source 它的 set_env.sh，并重新编译 vllm-ascend。"
- id: plugin-kernels-missing
  match: ["Failed to import vllm_ascend_C:...libvllm_ascend_kernels", "libvllm_ascend_kernels.so: cannot open", "camem allocator is not available", "No module named 'vllm_ascend.vllm_ascend_C'"]
  survivable: true
  certainty: inferred
  source: "#1114"
  explains: [stale-extension]
  en:
    title: vllm-ascend's compiled extension (vllm_ascend_C) is missing
    cause: The install from source did not build libvllm_ascend_kernels.so, so the custom kernels and sleep mode are unavailable. Where this is only a warning, a later failure may have another cause.
    fix: Reinstall vllm-ascend as its installation guide says, with CANN sourced and COMPILE_CUSTOM_KERNELS=1, or use the official image.
  zh:
    title: 缺少 vllm-ascend 的编译扩展（vllm_ascend_C）
    cause: 源码安装时没有编译出 libvllm_ascend_kernels.so，自定义算子和休眠模式不可用。若这只是一条警告，之后的故障可能另有原因。
    fix: 先 source CANN 环境并设置 COMPILE_CUSTOM_KERNELS=1，再按安装指南重装 vllm-ascend；或改用官方镜像。
- id: atb-symbol-mismatch
  match: ["undefined symbol: _ZN3atb"]
  certainty: inferred
  source: "#117"
  explains: [torch-npu-import-failed, no-platform]
  en:
    title: torch_npu needs an ATB symbol that the installed NNAL lacks
    cause: The versions of torch_npu and NNAL (ATB) do not match, or they use different C++ ABIs.
    fix: No fix is confirmed. Install the CANN, NNAL and torch-npu versions that your vllm-ascend release lists, and source nnal/atb/set_env.sh again.
  zh:
    title: 已安装的 NNAL 缺少 torch_npu 需要的 ATB 符号
    cause: torch_npu 与 NNAL（ATB）版本不匹配，或二者的 C++ ABI 不同。
    fix: 尚无确认的修复。请安装 vllm-ascend 配套的 CANN、NNAL 和 torch-npu 版本，并重新 source nnal/atb/set_env.sh。
- id: torch-npu-lacks-operator
  match: ["module 'torch_npu' has no attribute '{operator}'", "'_OpNamespace' '{space:npu|atb}' object has no attribute '{operator}'"]
  certainty: inferred
  source: "#218"
  en:
    title: torch_npu has no {operator}
    cause: The installed torch_npu is older than this vllm-ascend needs.
    fix: Install the exact torch-npu version that your vllm-ascend release pins; `ascend doctor` on the host names it.
  zh:
    title: torch_npu 中没有 {operator}
    cause: 已安装的 torch_npu 比当前 vllm-ascend 所需的版本旧。
    fix: 安装 vllm-ascend 指定的 torch-npu 版本；在该主机上运行 `ascend doctor` 可看到版本号。
- id: torch-pin-conflict
  match:
  - "{package:vllm|vllm[-_]ascend|torch[-_]npu} {version:[0-9][^ ]*} requires torch=="
  - "{package:vllm|vllm[-_]ascend|torch[-_]npu}{version:[ =]+[0-9][^ ]*} depends on torch=="
  - "libtorch_npu.so: undefined symbol: _ZN{symbol:K?(?:2at|3c10|5torch|4c10d)}"
  certainty: inferred
  unless: ["no version of torch=={version:[0-9.]+[+]cpu}"]
  source: "#5710 #7587 #1188"
  explains: [torch-npu-import-failed, no-platform]
  en:
    title: vLLM and torch-npu need different versions of torch
    cause: torch-npu trails torch, so installing vLLM pulls in a newer torch than vllm-ascend and torch-npu can use.
    fix: Install vllm first and vllm-ascend second, in separate pip commands, so that torch ends at torch-npu's version. pip's remaining complaint about vLLM's own pin does no harm.
  zh:
    title: vLLM 与 torch-npu 需要不同版本的 torch
    cause: torch-npu 落后于 torch，安装 vLLM 会带入 vllm-ascend 和 torch-npu 无法使用的新版 torch。
    fix: 分两条 pip 命令，先装 vllm，再装 vllm-ascend，使 torch 最终与 torch-npu 同版本。此后 pip 对 vLLM 依赖的提示可以忽略。
- id: wheel-not-on-pypi
  match:
  - "No matching distribution found for {wheel:(?:torch|triton)[-_](?:npu|ascend)[^ ;]*}"
  - "satisfies the requirement {wheel:(?:torch|triton)[-_](?:npu|ascend)[^ ;]*}"
  - "there is no version of {wheel:(?:torch|triton)[-_](?:npu|ascend)[^ ;]*}"
  certainty: inferred
  source: "#10641 #1901"
  explains: [package-not-found]
  en:
    title: pip cannot find {wheel}
    cause: Such pins are usually published on Huawei's Ascend package index, not on PyPI, and only for some versions of Python and glibc.
    fix: Give pip the Ascend index that vllm-ascend's installation guide names, with --extra-index-url, and use a Python that the release lists.
  zh:
    title: pip 找不到 {wheel}
    cause: 这类版本通常发布在华为的 Ascend 软件源而非 PyPI 上，且只适用于部分 Python 和 glibc 版本。
    fix: 用 --extra-index-url 指定 vllm-ascend 安装指南中的 Ascend 软件源，并使用该版本支持的 Python。
- id: xgrammar-mismatch
  match: ["apply_token_bitmask_inplace_cpu(): incompatible function arguments"]
  source: "#5636 !6151"
  en:
    title: Structured output fails in xgrammar's apply_token_bitmask_inplace_cpu
    cause: The engine calls xgrammar with arguments that the installed version does not take, as vllm-ascend 0.13.0rc1 does.
    fix: Upgrade vllm-ascend, with the xgrammar that it requires, or send no requests for structured output.
  zh:
    title: 结构化输出在 xgrammar 的 apply_token_bitmask_inplace_cpu 中失败
    cause: 引擎调用 xgrammar 的参数与已安装的版本不符，vllm-ascend 0.13.0rc1 即是如此。
    fix: 升级 vllm-ascend 及其要求的 xgrammar，或不发送结构化输出请求。
- id: vllm-call-drift
  not_in_warnings: true
  match:
  - "TypeError: {function}() got an unexpected keyword argument"
  - "TypeError: {function}() missing {number} required"
  - "TypeError: {function}() takes ... positional argument"
  - "TypeError: {function}() got multiple values for"
  - "AttributeError: module '{function:vllm[.][a-z_0-9.]+}' has no attribute"
  near: ['/vllm_ascend/{file:[^ ]+py}", line', '/vllm/{file:[^ ]+py}", line', "TypeError: {class:Ascend|NPU}"]
  certainty: inferred
  source: "@versions"
  en:
    title: A use of {function} does not fit its definition
    cause: This is how mismatched versions of vLLM and vllm-ascend (or of transformers) usually fail. Another library may also have patched the function, as MindSpeed and torch_npu's transfer_to_npu do; then import vLLM first.
    fix: Run `ascend doctor` on the host, which compares the two packages, and install matching versions.
  zh:
    title: 对 {function} 的调用与其定义不符
    cause: vLLM 与 vllm-ascend（或 transformers）版本不匹配时通常如此报错。也可能是其他库（如 MindSpeed、torch_npu 的 transfer_to_npu）替换了该函数，此时请先导入 vLLM。
    fix: 在主机上运行 `ascend doctor` 比对两个包，并安装配套版本。
- id: vllm-shadowed
  match:
  - "from 'vllm' (unknown location)"
  - "module 'vllm' has no attribute '__version__'"
  - "from 'vllm_ascend' (unknown location)"
  - "No module named 'vllm.{own:benchmarks|__main__|entrypoints.cli|entrypoints'|config'|version'}"
  certainty: inferred
  explains: [vllm-import-drift]
  not_in_warnings: true
  source: "#5497 #1747"
  en:
    title: A directory named vllm shadows the installed package
    cause: Python imported a plain directory called vllm, such as the checkout in /vllm-workspace, in place of the package. Otherwise the install of vLLM is incomplete.
    fix: Run from another directory, and take the checkout's parent off PYTHONPATH. If that does not help, reinstall the same vLLM.
  zh:
    title: 名为 vllm 的目录遮蔽了已安装的包
    cause: Python 导入的是名为 vllm 的普通目录（如 /vllm-workspace 下的源码目录），而不是安装的包；否则就是 vLLM 安装不完整。
    fix: 换一个目录运行，并把源码目录的上级目录从 PYTHONPATH 中去掉。若无效，请重装同一版本的 vLLM。
- id: vllm-version-unreadable
  match: ["InvalidVersion", "Invalid vllm version"]
  certainty: inferred
  source: "@faq #9305 #7048"
  en:
    title: vllm-ascend cannot read vLLM's version
    cause: A development build of vLLM, or a wrong VLLM_VERSION, gives a version string that the plugin cannot compare.
    fix: Set VLLM_VERSION to the release that your vLLM was built from, as x.y.z, or unset it if it is stale.
  zh:
    title: vllm-ascend 无法识别 vLLM 的版本号
    cause: vLLM 是开发版本，或 VLLM_VERSION 设置有误，插件无法比较该版本号。
    fix: 将 VLLM_VERSION 设为 vLLM 实际对应的版本（x.y.z）；若是过期的设置则取消它。
- id: vllm-import-drift
  not_in_warnings: true
  match:
  - "No module named '{module:vllm[.](?!_C|_version|_moe_C|vllm_flash_attn)[A-Za-z_0-9.]+}'"
  - "cannot import name '{name}' from '{module:vllm(?:[.][A-Za-z_0-9.]+)?}'"
  - "ImportError...from {module:vllm[.][A-Za-z_0-9.]+}"
  certainty: inferred
  source: "#7058 #9672 #10020"
  explains: [no-platform]
  en:
    title: "vLLM and vllm-ascend versions do not match: vLLM has no {module}[[.{name}]]"
    cause: The plugin imports something that this vLLM lacks. Either the two versions differ, or a stale VLLM_VERSION makes the plugin take the branch for another version.
    fix: Run `unset VLLM_VERSION`, and install the vLLM that your vllm-ascend was made for. A development build needs the vLLM commit that its checkout names (.github/vllm-main-verified.commit), whatever its own number says; if vLLM is the newer one, update the checkout. If vLLM itself makes the import, run from a directory that has no folder named vllm.
  zh:
    title: "vLLM 与 vllm-ascend 版本不匹配：vLLM 中没有 {module}[[.{name}]]"
    cause: 插件导入了当前 vLLM 没有的内容。可能是两者版本不一致，也可能是过期的 VLLM_VERSION 让插件走了其他版本的分支。
    fix: 执行 `unset VLLM_VERSION`，并安装与 vllm-ascend 配套的 vLLM。开发版本需要其源码目录指定的 vLLM 提交（.github/vllm-main-verified.commit），与自身的版本号无关；若 vLLM 更新，请更新 vllm-ascend 源码。若是 vLLM 自身导入失败，请换到不含 vllm 文件夹的目录下运行。
- id: numpy-2
  match: ["`np.float_` was removed", "has no attribute 'float_'", "AttributeError...np.float_"]
  certainty: verified
  source: "#1875 #2210 !472"
  explains: [numpy-2-compiler, platform-init-failed, compiler-init-failed]
  en: &numpy_en
    title: CANN's operator compiler cannot start with numpy 2 (500001)
    cause: The compiler in CANN 8.0 to 8.2 is Python code that uses np.float_, which numpy 2 removed.
    fix: "`pip install 'numpy<2'`"
  zh: &numpy_zh
    title: CANN 的算子编译器在 numpy 2 下无法启动（500001）
    cause: CANN 8.0 至 8.2 的编译器是 Python 代码，使用了 numpy 2 已删除的 np.float_。
    fix: "`pip install 'numpy<2'`"
- id: platform-init-failed
  match: ["init runtime platform info failed"]
  certainty: unresolved
  source: "#692 #975 #564 #4744"
  explains: [compiler-init-failed, numpy-2-compiler]
  en:
    title: CANN's graph engine could not read the platform's description (500001)
    cause: The graph engine failed while it initialised for this SoC. The code alone does not say why.
    fix: No fix is confirmed. Check that the toolkit and the kernels (ops) package are of one CANN version and for this chip, then read the first error in ~/ascend/log/debug/plog.
  zh:
    title: CANN 图引擎无法读取平台信息（500001）
    cause: 图引擎在为该 SoC 初始化时失败，仅凭错误码无法判断原因。
    fix: 尚无确认的修复。请确认 toolkit 与 kernels（ops）包版本一致且对应本芯片，再查看 ~/ascend/log/debug/plog 中的第一条错误。
- id: numpy-2-compiler
  match: ["code:500001"]
  anywhere: ["numpy-2.", "numpy==2.", "NumPy 2.", "numpy 2.", "numpy  {version: *2[.]}"]
  certainty: inferred
  source: "#1875 #2210 !472"
  explains: [compiler-init-failed]
  en: *numpy_en
  zh: *numpy_zh
- id: compiler-init-failed
  match: ["code:500001", "function error: ...AclSetCompileopt{cut:\\W*$}"]
  role: vague
  features: false
  certainty: unresolved
  source: "#692 #2210"
  en:
    title: CANN failed to initialise (500001)
    cause: ACL reports an internal failure, usually while it starts its operator compiler. Most often that compiler cannot import a Python package, or CANN's own modules are not on PYTHONPATH.
    fix: Source CANN's set_env.sh without overwriting PYTHONPATH, and install numpy below 2, decorator, scipy, attrs, psutil and setuptools. Read the first error in ~/ascend/log/debug/plog, and run `ascend doctor` on the host to check CANN and the Python packages that it needs.
  zh:
    title: CANN 初始化失败（500001）
    cause: ACL 报告内部错误，通常发生在启动算子编译器时。最常见的是该编译器无法导入某个 Python 包，或 CANN 自身的模块不在 PYTHONPATH 中。
    fix: source CANN 的 set_env.sh 且不要覆盖 PYTHONPATH，并安装低于 2 的 numpy、decorator、scipy、attrs、psutil 和 setuptools。查看 ~/ascend/log/debug/plog 中的第一条错误，并在主机上运行 `ascend doctor` 检查 CANN 及其依赖的 Python 包。
- id: wheel-for-another-family
  match: ["does not match the installed version's device type"]
  source: "#11160 #6206"
  en:
    title: vllm-ascend was built for another device type
    cause: A build of vllm-ascend serves one chip family, and the wheel on PyPI is for A2. No variable overrides this at run time.
    fix: Use the image for your chip (tag suffix -a3, -310p or -950dt), or build vllm-ascend from source with SOC_VERSION set to it.
  zh:
    title: vllm-ascend 是为另一种芯片构建的
    cause: 每个 vllm-ascend 构建只支持一个芯片系列，PyPI 上的 wheel 仅适用于 A2，运行时无法用环境变量更改。
    fix: 使用对应芯片的镜像（标签后缀 -a3、-310p 或 -950dt），或设置 SOC_VERSION 后从源码构建 vllm-ascend。
- id: kernels-for-another-soc
  match: ["socversion {built} of bin package does not match the current device {word} {device}", "of bin package does not match the current device"]
  certainty: inferred
  source: "#2725 #6676 #5599"
  en:
    title: "The custom kernels were built for another SoC[[: {built}, not {device}]]"
    cause: vllm-ascend's AscendC kernels are compiled for one chip, and this build is for a different one.
    fix: Use the image for your chip (on 310P, the tag that ends in -310p), or rebuild vllm-ascend with SOC_VERSION set to it.
  zh:
    title: "自定义算子是为另一款 SoC 编译的[[：{built}，而设备是 {device}]]"
    cause: vllm-ascend 的 AscendC 算子只针对一款芯片编译，当前构建对应的是其他芯片。
    fix: 使用对应芯片的镜像（310P 用 -310p 后缀），或设置正确的 SOC_VERSION 后重新构建 vllm-ascend。
- id: unsupported-soc
  match: ["support for {soc:Ascend(?:910(?:A|ProA|ProB|PremiumA)?|310B?[0-9]?)} is not implemented", "Can not support soc_version", "Unsupported soc version", "Unsupported soc_version", "Unsupported device type: AscendDeviceType"]
  certainty: inferred
  source: "@faq ggml-org/llama.cpp#18133 #1047"
  en:
    title: "This chip is not supported[[: {soc}]]"
    cause: The software has no kernels for this SoC. A plain Ascend910 here is probably the first generation (npu-smi calls it 910A, 910B or 910ProB), which vllm-ascend does not support; nor does it support the 310B.
    fix: Check the chip with `ascend soc`. vllm-ascend needs a 310P, A2 (910B1 to 910B4), A3 or A5, and a release and a CANN that know it; some releases lack the 310P or the A5.
  zh:
    title: "不支持该芯片[[：{soc}]]"
    cause: 软件没有适用于该 SoC 的算子。此处的 Ascend910 很可能是第一代 910（npu-smi 显示为 910A、910B 或 910ProB），vllm-ascend 不支持它，也不支持 310B。
    fix: 用 `ascend soc` 确认芯片。vllm-ascend 需要 310P、A2（910B1 至 910B4）、A3 或 A5，以及支持该芯片的版本和 CANN；部分版本不支持 310P 或 A5。
- id: custom-operator-missing
  match: ["{operator:aclnn[A-Za-z0-9_]+} or ...GetWorkspaceSize not in libopapi.so", "not in libopapi.so"]
  certainty: inferred
  source: "#9258 #7095 #5056"
  en:
    title: "An operator is not in libopapi.so[[: {operator}]]"
    cause: vllm-ascend's own custom operator package was not built or is not loaded, or CANN is too old to have this operator.
    fix: Rebuild vllm-ascend with its custom operators for this SoC, or use the official image, and install the CANN and ops package that the release lists.
  zh:
    title: "libopapi.so 中没有所需算子[[：{operator}]]"
    cause: vllm-ascend 的自定义算子包没有编译或没有加载，或者 CANN 太旧，不含该算子。
    fix: 为本 SoC 重新构建带自定义算子的 vllm-ascend（或使用官方镜像），并安装该版本配套的 CANN 和 ops 包。
- id: stale-extension
  match: ["'_OpNamespace' '_C_ascend' object has no attribute '{operator}'", "'_C_ascend' object has no attribute"]
  certainty: inferred
  source: "#11999"
  en:
    title: "A custom operator of _C_ascend is not registered[[: {operator}]]"
    cause: vllm-ascend's compiled extension was not built, or is older than its Python code.
    fix: Remove the checkout's build folders and rebuild with `pip install -e .`, or use the official image.
  zh:
    title: "_C_ascend 自定义算子未注册[[：{operator}]]"
    cause: vllm-ascend 的编译扩展没有构建，或比 Python 代码旧。
    fix: 删除源码目录中的构建产物后用 `pip install -e .` 重新构建，或使用官方镜像。
- id: quantization-unknown
  match: ["invalid choice: 'ascend'", "Unknown quantization method: ascend"]
  source: "#902"
  explains: [quantization-unsupported]
  en:
    title: --quantization ascend is not registered
    cause: This vllm-ascend release is too old to offer the method, or the plugin did not load.
    fix: Upgrade vllm-ascend, and vLLM with it. Check that the log says "Platform plugin ascend is activated".
  zh:
    title: --quantization ascend 未注册
    cause: 当前 vllm-ascend 版本太旧，不支持该量化方式；或者插件没有加载。
    fix: 升级 vllm-ascend 及配套的 vLLM，并确认日志中有 “Platform plugin ascend is activated”。
- id: torch-npu-import-failed
  match: ["Failed to load the backend extension: torch_npu"]
  role: vague
  features: false
  certainty: inferred
  source: "@faq"
  en:
    title: torch could not load torch_npu
    cause: Importing torch_npu failed. Usually the driver's or CANN's libraries are not on the loader's path; the exception above this one names the library.
    fix: Source CANN's set_env.sh, and check that the driver is mounted and on LD_LIBRARY_PATH. `ascend doctor` on the host checks both.
  zh:
    title: torch 无法加载 torch_npu
    cause: 导入 torch_npu 失败，通常是驱动或 CANN 的库不在加载路径中；上方的异常会给出库名。
    fix: source CANN 的 set_env.sh，并确认驱动已挂载且在 LD_LIBRARY_PATH 中。在主机上运行 `ascend doctor` 可检查这两项。
- id: no-platform
  match:
  - "Failed to infer device type"
  - "RuntimeError: Device string must not be empty"
  - "vLLM is running on UnspecifiedPlatform"
  unless: ["Serving Benchmark Result"]
  role: vague
  features: false
  certainty: inferred
  source: "@faq #262"
  en:
    title: vLLM found no device type
    cause: The Ascend plugin did not activate. Most often CANN was not sourced, so torch_npu cannot be imported; or vllm-ascend is not installed whole, or not for this vLLM.
    fix: Run `source /usr/local/Ascend/ascend-toolkit/set_env.sh`, then `python -c 'import torch_npu, vllm_ascend'` to see the real error. If it remains, install a matching vllm-ascend and torch-npu again, and run outside their source folders.
  zh:
    title: vLLM 没有识别出设备类型
    cause: Ascend 插件没有激活。最常见的原因是没有 source CANN 环境，导致 torch_npu 无法导入；也可能是 vllm-ascend 未完整安装，或与该 vLLM 不配套。
    fix: 执行 `source /usr/local/Ascend/ascend-toolkit/set_env.sh`，再用 `python -c 'import torch_npu, vllm_ascend'` 查看真正的错误。若仍失败，请重新安装配套的 vllm-ascend 和 torch-npu，并在其源码目录之外运行。
