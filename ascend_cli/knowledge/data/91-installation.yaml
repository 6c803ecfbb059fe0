# The wording of findings about what is installed.
version: 1
advice:
- id: cann-missing
  source: "@install"
  en: {title: CANN is not installed, cause: "There is no toolkit at ASCEND_HOME_PATH, under /usr/local/Ascend or under ~/Ascend.", fix: "Use the official image, or install the CANN toolkit and this chip's ops package. If it is elsewhere, source its set_env.sh."}
  zh: {title: 未安装 CANN, cause: "ASCEND_HOME_PATH、/usr/local/Ascend 和 ~/Ascend 下都没有 toolkit。", fix: "请使用官方镜像，或安装 CANN toolkit 及本芯片的 ops 包。若装在别处，请 source 它的 set_env.sh。"}
- id: cann-env-not-set
  source: "@faq #262"
  en: {title: CANN is not sourced in this shell, cause: "Without its variables and libraries, torch_npu cannot be imported. sudo, cron and systemd all drop them.", fix: "`source {script}`"}
  zh: {title: 当前 shell 没有 source CANN 环境, cause: "缺少它的环境变量和库，torch_npu 无法导入。sudo、cron 和 systemd 都会丢掉这些变量。", fix: "`source {script}`"}
- id: nnal-missing
  source: "@faq #152"
  en: {title: NNAL is not installed, cause: "It holds libatb.so. Without it the worker fails at its first ATB call.", fix: "Install the NNAL of your CANN version, then source nnal/atb/set_env.sh."}
  zh: {title: 未安装 NNAL, cause: "libatb.so 在其中。缺少它时，worker 第一次调用 ATB 就会失败。", fix: "请安装与 CANN 同版本的 NNAL，然后 source nnal/atb/set_env.sh。"}
- id: nnal-env-not-set
  source: "@faq #10525"
  en: {title: NNAL is not sourced in this shell, cause: "Without libatb.so on the library path, the worker fails at its first ATB call.", fix: "`source {script}`"}
  zh: {title: 当前 shell 没有 source NNAL 环境, cause: "库路径中没有 libatb.so 时，worker 第一次调用 ATB 就会失败。", fix: "`source {script}`"}
- id: nnal-version
  severity: warning
  certainty: inferred
  source: "@install #117"
  en: {title: "NNAL {nnal} is not the version of CANN {cann}", cause: "They are released together, and a mismatch has ended in undefined symbols.", fix: "Install NNAL {cann}."}
  zh: {title: "NNAL {nnal} 与 CANN {cann} 版本不同", cause: "两者配套发布，版本不一致曾导致符号未定义。", fix: "请安装 NNAL {cann}。"}
- id: packages-missing
  certainty: verified
  source: "@install"
  en: {title: "Not installed: {names}", cause: "The engine needs vllm, vllm-ascend, torch and torch-npu in one environment, and {python} lacks these.", fix: "Give --python the interpreter that has the engine, or use the official image."}
  zh: {title: "未安装：{names}", cause: "引擎需要同一环境中的 vllm、vllm-ascend、torch 和 torch-npu，而 {python} 缺少这些包。", fix: "请用 --python 指定装有引擎的解释器，或使用官方镜像。"}
- id: triton-ascend-missing
  severity: warning
  source: "@versions"
  en: {title: triton-ascend is not installed, cause: "On this chip, this release uses Triton kernels for sampling and several models.", fix: "Install triton-ascend {wanted}."}
  zh: {title: 未安装 triton-ascend, cause: "在该芯片上，本版本的采样和部分模型要用到 Triton 算子。", fix: "请安装 triton-ascend {wanted}。"}
- id: release-not-known
  severity: info
  source: "@versions"
  en: {title: "vllm-ascend {release} is not known to this ascend", cause: "Its matrix has releases from {known}, so the versions of CANN and torch were not compared.", fix: "See vllm-ascend's versioning policy, or upgrade ascend."}
  zh: {title: "ascend 不认识 vllm-ascend {release}", cause: "内置配套表的范围是 {known}，因此没有核对 CANN 和 torch 的版本。", fix: "请查阅 vllm-ascend 的版本策略，或升级 ascend。"}
- id: development-build
  severity: info
  source: "@versions"
  en: {title: "This vllm-ascend is a development build, and is taken for {release}", cause: "Such a build is named after an old tag, so its vLLM or its source shows its age. Packages that are newer than the release's are accepted."}
  zh: {title: "该 vllm-ascend 是开发版本，按 {release} 处理", cause: "开发版本以旧标签命名，因此依据其 vLLM 或源码判断版本。比该版本配套更新的软件包不视为问题。"}
- id: torch-pair-differs
  source: "@versions #5710"
  explains: [torch-npu-lacks-operator, torch-npu-import-failed, torch-pin-conflict]
  en: {title: "torch-npu {torch_npu} was not built for torch {torch}", cause: "The two share their first two numbers. Installing vLLM last replaces torch.", fix: "Install the torch and torch-npu that this build's requirements.txt names."}
  zh: {title: "torch-npu {torch_npu} 与 torch {torch} 不配套", cause: "两者版本号的前两位必须相同。最后安装 vLLM 会替换掉 torch。", fix: "请安装该构建的 requirements.txt 指定的 torch 和 torch-npu。"}
- id: vllm-mismatch
  source: "@versions"
  explains: &drift [vllm-import-drift, vllm-call-drift, vllm-version-mismatch, unknown-failure]
  en:
    title: vllm-ascend {release} was made for vLLM {wanted}, not version {found}
    cause: The plugin replaces parts of vLLM's internals, which change with every release.
    fix: Install vLLM {wanted} first and vllm-ascend second, or the vllm-ascend that matches vLLM {found}.
  zh:
    title: vllm-ascend {release} 配套的是 vLLM {wanted}，而不是 {found}
    cause: 插件会替换 vLLM 的内部实现，而这些实现每个版本都在变化。
    fix: 请先安装 vLLM {wanted} 再安装 vllm-ascend，或换用与 vLLM {found} 配套的 vllm-ascend。
- id: vllm-mismatch-dev-build
  certainty: inferred
  source: "@versions #7058"
  explains: *drift
  en:
    title: This build of vllm-ascend probably needs vLLM {wanted}, not version {found}
    cause: "{plugin} is not a release. It is named after the next one, but is {commits} commits after {release}."
    fix: Bring the older of the two up to the newer. A build of vllm-ascend names its vLLM in its README.
  zh:
    title: 该 vllm-ascend 构建很可能需要 vLLM {wanted}，而不是 {found}
    cause: "{plugin} 不是正式版本。它以下一个版本命名，实际是 {release} 之后的第 {commits} 个提交。"
    fix: 请将两者中较旧的一个升级到与较新者配套。vllm-ascend 的 README 写明了该构建配套的 vLLM。
- id: stale-vllm-version
  source: "#10020 @faq"
  explains: *drift
  en: {title: "VLLM_VERSION is not the installed vLLM's version, {found}", cause: "vllm-ascend believes the variable, and takes the branches for another vLLM.", fix: "`unset VLLM_VERSION`"}
  zh: {title: "VLLM_VERSION 与已安装的 vLLM 版本 {found} 不符", cause: "vllm-ascend 以该变量为准，会走其他 vLLM 版本的分支。", fix: "`unset VLLM_VERSION`"}
- id: cann-version
  certainty: inferred
  source: "@versions #2892"
  explains: [kernel-config-missing, copy-failed, custom-operator-missing, operator-has-no-binary, operator-failed, atb-symbol-mismatch, triton-target-unknown]
  en:
    title: vllm-ascend {release} was made for CANN {wanted}, not {found}
    cause: Another CANN, above all an older one, may lack operators that this release calls.
    fix: Use the image quay.io/ascend/vllm-ascend:v{release}[[{suffix}]], or install CANN {wanted} with this chip's kernels (ops) package and NNAL.
  zh:
    title: vllm-ascend {release} 配套的是 CANN {wanted}，而不是 {found}
    cause: 其他版本的 CANN（尤其是更旧的）可能缺少本版本调用的算子。
    fix: 请使用镜像 quay.io/ascend/vllm-ascend:v{release}[[{suffix}]]，或安装 CANN {wanted} 及本芯片的 kernels（ops）包和 NNAL。
- id: package-version
  source: "@versions #5710"
  explains: [torch-npu-lacks-operator, torch-npu-import-failed, torch-pin-conflict]
  en: {title: "vllm-ascend {release} was made for {name} {wanted}, not {found}", cause: "torch, torch-npu and triton-ascend are built for each other. Installing vLLM last replaces torch.", fix: "Install {name}=={wanted}; some builds are only on Huawei's Ascend index."}
  zh: {title: "vllm-ascend {release} 配套的是 {name} {wanted}，而不是 {found}", cause: "torch、torch-npu 和 triton-ascend 必须配套。最后安装 vLLM 会替换掉 torch。", fix: "请安装 {name}=={wanted}；部分版本只在华为的 Ascend 软件源上提供。"}
- id: python-version
  severity: warning
  source: "@versions"
  en: {title: "vllm-ascend {release} was made for Python {wanted}, not {found}", cause: "Its makers test no other.", fix: "Use one of those, or the official image."}
  zh: {title: "vllm-ascend {release} 支持的 Python 是 {wanted}，而不是 {found}", cause: "其他版本未经官方测试。", fix: "请换用支持的版本，或使用官方镜像。"}
- id: built-for-another-family
  source: "#11160 #6206"
  en: {title: "vllm-ascend was built for {built}, and these chips are {family}", cause: "A build serves one family, and the wheel on PyPI is for A2. The worker refuses to start.", fix: "Use the image quay.io/ascend/vllm-ascend:{tag}, or build from source with SOC_VERSION={soc}."}
  zh: {title: "vllm-ascend 是为 {built} 构建的，而芯片是 {family}", cause: "每个构建只支持一个系列，PyPI 上的 wheel 仅适用于 A2。worker 会拒绝启动。", fix: "请使用镜像 quay.io/ascend/vllm-ascend:{tag}，或设置 SOC_VERSION={soc} 后从源码构建。"}
- id: known-fault
  source: the table of known faults
  en: {title: "{reason}", cause: "A known fault of this chip with this release.", fix: "`ascend serve` works around it by default, as `{cure}` would. A plain `vllm serve` does not."}
  zh: {title: "已知问题：{reason}", cause: "这是该芯片在本版本上的已知问题。", fix: "`ascend serve` 默认会规避它（相当于 `{cure}`），直接运行 `vllm serve` 则不会。"}
- id: launch-check
  source: the launch checks of `ascend serve`
  en: {title: "{message}", cause: "`ascend serve` finds this before it loads any weight.", fix: "[[{fix}]]"}
  zh: {title: "启动检查：{message}", cause: "`ascend serve` 在加载权重前就会发现该问题。", fix: "[[{fix}]]"}
- id: compiler-knows-chip
  severity: info
  certainty: verified
  source: bishengir-compile --help
  en: {title: "bishengir-compile knows {soc}"}
  zh: {title: "bishengir-compile 支持 {soc}"}
- id: compiler-lacks-chip
  certainty: verified
  source: "sgl-project/sglang#16360"
  en: {title: "bishengir-compile lacks the target {soc}", cause: "Every Triton kernel will fail with \"Cannot find option named '{soc}'\".", fix: "Upgrade CANN, which ships the compiler, and triton-ascend."}
  zh: {title: "bishengir-compile 不支持目标 {soc}", cause: "所有 Triton 算子都会报 “Cannot find option named '{soc}'”。", fix: "请升级 CANN（自带该编译器）和 triton-ascend。"}
- id: compiler-missing
  severity: warning
  source: "@install"
  en: {title: bishengir-compile cannot be found, cause: "triton-ascend needs it to compile every kernel.", fix: "Source CANN's set_env.sh, or install the CANN that your release lists."}
  zh: {title: 找不到 bishengir-compile, cause: "triton-ascend 编译算子都要用到它。", fix: "请 source CANN 的 set_env.sh，或安装本版本配套的 CANN。"}
- id: api-drift-signature
  certainty: verified
  source: &sources the installed sources of vLLM and vllm-ascend
  en:
    title: "API drift in {function}: {problem}"
    cause: vllm-ascend replaces this function of vLLM's, and vLLM's call no longer fits the replacement. It raises TypeError when it is reached.
    fix: &match "Install versions that match[[: this vllm-ascend needs vLLM {wanted}]]."
  zh:
    title: "{function} 接口不匹配：{problem}"
    cause: vllm-ascend 替换了 vLLM 的这个函数，而 vLLM 的调用已与替换版本不符，执行到时会抛出 TypeError。
    fix: &match_zh "请安装配套的版本[[：当前 vllm-ascend 需要 vLLM {wanted}]]。"
- id: api-drift-import
  certainty: verified
  source: *sources
  en: {title: "API drift: vllm-ascend imports {name}[[ and {more} more]], which this vLLM lacks", cause: "No guard covers the import, so it raises ImportError.", fix: *match}
  zh: {title: "接口不匹配：vllm-ascend 导入了当前 vLLM 没有的 {name}[[（另有 {more} 个）]]", cause: "该导入没有任何保护，会抛出 ImportError。", fix: *match_zh}
- id: api-drift-optional
  certainty: inferred
  source: *sources
  en: {title: "Differences between vLLM and vllm-ascend that only optional features may meet: {count}", cause: "They lie in code that a plain server does not load, or in calls that may never be made on Ascend.", fix: "If a feature fails with ImportError or TypeError, look for it in this list."}
  zh: {title: "vLLM 与 vllm-ascend 有 {count} 处差异，可能只影响可选功能", cause: "它们位于普通服务不会加载的代码中，或相关调用在 Ascend 上可能根本不会发生。", fix: "若某个功能报 ImportError 或 TypeError，请在此列表中查找。"}
- id: api-fits
  severity: info
  certainty: verified
  source: *sources
  en: {title: "vllm-ascend's {count} modules fit this vLLM"}
  zh: {title: "vllm-ascend 的 {count} 个模块与当前 vLLM 匹配"}
