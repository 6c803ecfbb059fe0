# Rules: a part of the installation that is too old for another.
version: 1
rules:
- id: release-lacks-310p
  families: [310P]
  versions: {vllm-ascend: "<0.9.1"}
  source: "#1500"
  explains: [kernels-for-another-soc, atb-setup-failed, operator-has-no-binary, operator-failed, unknown-failure]
  en:
    title: vllm-ascend {vllm_ascend} does not support the 310P
    cause: Support for the 310P (Atlas 300I) began with 0.9.1rc1.
    fix: Use an image whose tag ends in -310p, from v0.9.1rc1-310p on.
  zh:
    title: vllm-ascend {vllm_ascend} 不支持 310P
    cause: 对 310P（Atlas 300I）的支持始于 0.9.1rc1。
    fix: 使用标签以 -310p 结尾的镜像（v0.9.1rc1-310p 或更新）。
- id: driver-too-old
  versions: {driver: "<25", cann: ">=8.3"}
  source: "#4972"
  explains: [aicore-timeout]
  en:
    title: Driver {driver} is too old for CANN {cann}
    cause: A maintainer traced AI Core timeouts (507014) to driver 24.1 under CANN 8.3.
    fix: Upgrade the driver and firmware to the HDK that is paired with your CANN (for 8.3.RC2, 25.3.RC1).
  zh:
    title: 驱动 {driver} 对 CANN {cann} 来说太旧
    cause: 维护者确认，24.1 驱动搭配 CANN 8.3 会出现 AI Core 超时（507014）。
    fix: 将驱动和固件升级到与 CANN 配套的 HDK（8.3.RC2 对应 25.3.RC1）。
- id: driver-few-streams
  severity: warning
  families: [A2, A3, A5]
  releases: ">=0.21"
  versions: {driver: "<25.5.1"}
  source: "!10555 #9564"
  explains: [out-of-streams, out-of-streams-old-driver, resource-exhausted]
  en:
    title: Driver {driver} has too few streams for this release's graphs
    cause: From 0.21, vllm-ascend no longer limits capture sizes to the 2000 or so streams of an HDK before 25.5.1.
    fix: Upgrade the HDK to 25.5.1 or later. Until then, capture few sizes, or use FULL_DECODE_ONLY.
  zh:
    title: 驱动 {driver} 的 stream 数量不够本版本的图模式使用
    cause: 从 0.21 起，vllm-ascend 不再按 25.5.1 之前 HDK 约 2000 条 stream 的上限来限制捕获尺寸。
    fix: 将 HDK 升级到 25.5.1 或更新版本。在此之前请减少捕获尺寸，或使用 FULL_DECODE_ONLY。
- id: numpy-2-with-old-cann
  certainty: verified
  versions: {numpy: ">=2", cann: "<8.3"}
  source: "#1875 #2210 !472"
  explains: [compiler-init-failed, numpy-2, numpy-2-compiler]
  en:
    title: numpy {numpy} breaks CANN {cann}
    cause: CANN's operator compiler uses np.float_, which numpy 2 removed, and fails with 500001.
    fix: "`pip install 'numpy<2'`"
  zh:
    title: numpy {numpy} 与 CANN {cann} 不兼容
    cause: CANN 的算子编译器使用了 numpy 2 已删除的 np.float_，会报 500001。
    fix: "`pip install 'numpy<2'`"
