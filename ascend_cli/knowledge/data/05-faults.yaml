# Known faults. The planner applies their workarounds, the doctor reports them, and bisect suspects them first.
# `FaultEntry` in schema.py explains each key. Every launch reads this file, so it holds nothing else.
version: 1
faults:
- id: 310p-sampling-hang
  families: [310P]
  # From 0.18.0 to 0.30 the random numbers are drawn on the CPU. The V2 runner of 0.35.0rc1 draws them on the
  # device again, and no release shows when the main branch began to.
  releases: ["<=0.18.0rc1", ">=0.31"]
  workaround:
    fallbacks: {"aten::exponential_": host}
    # That runner draws a number for each entry of the vocabulary, which is slow on the host.
    release_fallbacks: {">=0.31": {"sampler::random_sample": torch}}
  source: https://github.com/vllm-project/vllm-ascend/pull/8017
  en: {title: "On 310P exponential_ can stall its stream, so that requests with a temperature hang"}
  zh: {title: 在 310P 上 exponential_ 可能使所在的 stream 卡住，导致带 temperature 的请求挂起}

- id: 310p-no-triton
  families: [310P]
  releases: ">=0.19,<0.23"
  workaround:
    fallbacks: {"triton::*": torch, "triton::_compute_slot_mapping_kernel": torch}
  source: https://github.com/vllm-project/vllm-ascend/issues/7423
  en: {title: "Triton cannot compile for 310P (Cannot find option named 'Ascend310P3')"}
  zh: {title: "Triton 无法为 310P 编译（Cannot find option named 'Ascend310P3'）"}
  signatures:
  - id: triton-on-310p
    match: ["Cannot find option named '{soc:Ascend310P[A-Za-z0-9]*}'"]
    source: "#7991 #7423 #8186 triton-lang/triton-ascend#1002"
    en:
      title: A Triton kernel was reached on a 310P ({soc})
      cause: triton-ascend's compiler has no 310P target, and none is planned. A repetition_penalty in one request is enough to reach such a kernel.
      fix: Run `pip uninstall -y triton triton-ascend`, delete any triton directory left in site-packages, and use a recent -310p image.
    zh:
      title: 在 310P（{soc}）上调用了 Triton 算子
      cause: triton-ascend 的编译器不支持 310P，也没有支持计划。请求中带 repetition_penalty 就可能触发。
      fix: 执行 `pip uninstall -y triton triton-ascend`，删除 site-packages 中残留的 triton 目录，并使用较新的 -310p 镜像。
  rules:
  - id: triton-ascend-on-310p
    families: [310P]
    versions: {triton-ascend: ""}
    source: &triton_310p "#7991 #7423 triton-lang/triton-ascend#1002"
    en:
      title: triton-ascend is installed on a 310P
      cause: Its compiler has no 310P target, so the server fails at the first request that reaches a Triton kernel.
      fix: &remove Run `pip uninstall -y triton triton-ascend`, and delete any triton directory left in site-packages.
    zh:
      title: 310P 上安装了 triton-ascend
      cause: 它的编译器不支持 310P，一旦请求用到 Triton 算子，服务就会失败。
      fix: &remove_zh 执行 `pip uninstall -y triton triton-ascend`，并删除 site-packages 中残留的 triton 目录。
  - id: triton-installed-on-310p
    families: [310P]
    versions: {triton: "", vllm-ascend: ""}
    source: *triton_310p
    en: {title: triton is installed on a 310P, cause: "The 310P can run no Triton kernel, and vllm-ascend's guide for it says to remove the package.", fix: *remove}
    zh: {title: 310P 上安装了 triton, cause: "310P 无法运行任何 Triton 算子，vllm-ascend 的 310P 指南要求卸载它。", fix: *remove_zh}
  advice:
  - id: compiler-has-no-310p
    severity: info
    certainty: verified
    source: "triton-lang/triton-ascend#1002"
    en: {title: "bishengir-compile lacks the target {soc}", cause: "Triton does not support this chip. That does no harm as long as no Triton kernel is reached.", fix: "Keep triton and triton-ascend uninstalled."}
    zh: {title: "bishengir-compile 不支持目标 {soc}", cause: "Triton 不支持该芯片。只要不调用 Triton 算子就没有影响。", fix: "请不要安装 triton 和 triton-ascend。"}

- id: 310p-rejection-sampler-noise
  families: [310P]
  # The range names a development release, so it is compared exactly, and 0.18.0rc1 is outside it.
  releases: ">=0.18.0,<0.23.dev0"
  workaround:
    fallbacks: {"sampler::rejection_sample": torch}
  source: https://github.com/vllm-project/vllm-ascend/pull/8017
  en: {title: On 310P the rejection sampler of speculative decoding still calls exponential_ on the device}
  zh: {title: 在 310P 上，投机解码的拒绝采样器仍会在设备上调用 exponential_}

- id: rejection-sample-signature
  families: [310P, A2, A3, A5]
  releases: "<0.20.2"
  vllm: ">=0.20"
  workaround:
    fallbacks: {"sampler::rejection_sample": torch}
  source: https://github.com/vllm-project/vllm-ascend/pull/8899
  en: {title: "This vLLM passes synthetic_mode to rejection_sample, which this vllm-ascend does not accept"}
  zh: {title: 当前 vLLM 向 rejection_sample 传入 synthetic_mode，而当前 vllm-ascend 不接受该参数}
  signatures:
  - id: vllm-version-mismatch
    match: ["{function:rejection_sample}() got an unexpected keyword argument '{argument}'"]
    certainty: verified
    source: "!8899 !8771"
    en:
      title: "vLLM and vllm-ascend versions do not match: {function}() does not take {argument}"
      cause: vLLM is newer than the plugin, and passes an argument that the plugin's replacement of {function} lacks.
      fix: Install the vLLM version that your vllm-ascend was made for (0.20.2rc1 takes synthetic_mode, 0.19.1rc1 does not). `ascend doctor` on the host lists every such difference.
    zh:
      title: vLLM 与 vllm-ascend 版本不匹配：{function}() 不接受 {argument}
      cause: vLLM 比插件新，传入了插件所替换的 {function} 没有的参数。
      fix: 安装与 vllm-ascend 配套的 vLLM 版本（0.20.2rc1 支持 synthetic_mode，0.19.1rc1 不支持）。在主机上运行 `ascend doctor` 可列出所有此类差异。

- id: 310p-full-graphs
  families: [310P]
  workaround:
    graph_modes: {full: full_decode_only}
  source: &virtual vllm-ascend 0.23.0 on the virtual NPU; see docs/tiers.md
  en: {title: "On 310P a full graph holds attention for decoding only, so a short prompt that replays it gives wrong tokens"}
  zh: {title: 在 310P 上，整图中的 attention 只适用于解码，较短的 prompt 回放该图时会输出错误的 token}

- id: 310p-ngram-graphs
  families: [310P]
  # Up to 0.19.1rc1 only steps without drafts replay a graph. 0.35.0rc1 refuses the method on 310P.
  releases: ">=0.20"
  speculation: ngram
  workaround:
    graph_modes: {piecewise: none, full: none, full_decode_only: none, full_and_piecewise: none}
  source: *virtual
  en: {title: "On 310P a full graph is captured for one token a request and replayed on a request's n-gram drafts, which gives wrong tokens; piecewise graphs fail to capture"}
  zh: {title: 在 310P 上，整图按每个请求一个 token 捕获，却用于回放带 n-gram 草稿的请求，因此输出错误的 token；分段图则无法捕获}

- id: draft-penalties
  without_triton: true
  # The V2 runner, which is the only one from 0.35, has penalties of its own.
  releases: ">=0.20.2,<0.31"
  speculation: any
  workaround:
    fallbacks: {"sampler::draft_penalties": torch}
  source: https://github.com/vllm-project/vllm-ascend/pull/8308
  en: {title: "Without Triton, draft tokens get the penalties of whole requests, so a batch with penalties crashes the engine"}
  zh: {title: 没有 Triton 时，草稿 token 直接套用按请求排列的惩罚参数，带惩罚参数的 batch 会使引擎崩溃}
  signatures:
  # The message at the end differs with the operator that notices, so the frames are matched.
  - match: ['vllm_ascend/sample/rejection_sampler.py", line {line}, in apply_penalties']
    near: ["return Sampler.apply_penalties("]
    certainty: verified
    en:
      title: A request with penalties crashed speculative decoding
      cause: Without Triton, vllm-ascend applies a row of penalties for each request to logits that have a row for each draft token.
      fix: Keep speculation, and replace the function that applies them.
    zh:
      title: 带惩罚参数的请求导致投机解码崩溃
      cause: 没有 Triton 时，vllm-ascend 把每个请求一行的惩罚参数用于每个草稿 token 一行的 logits。
      fix: 可以保留投机解码，只替换应用惩罚的函数。
