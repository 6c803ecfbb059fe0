# Log signatures: signs of wrong output, where the engine raises no error of its own.
version: 1
signatures:
- id: output-not-a-number
  match: ["Out of range float values are not JSON compliant", "probability tensor contains either", "Corrupted: {count:[1-9][0-9]*} reqs"]
  role: vague
  certainty: inferred
  suspects: [graphs, speculation]
  source: vLLM's sampler and metrics
  en:
    title: The model computed NaN or infinity
    cause: float16 overflowed, the quantized weights do not fit the release, or a kernel read stale padding or cache.
    fix: Use --dtype bfloat16 where the chip has it, and check the weights' checksums. Compare with --enforce-eager, then without speculative decoding, prefix caching and KV transfer, one at a time.
  zh:
    title: 模型算出了 NaN 或无穷大
    cause: float16 溢出、量化权重与版本不配套，或算子读到了过期的填充或缓存。
    fix: 芯片支持时请使用 --dtype bfloat16，并核对权重的校验和。先与 --enforce-eager 的结果对比，再逐一关闭投机解码、前缀缓存和 KV 传输。
- id: output-degenerate
  match:
  - "{field:(?:content|text|reasoning)\\W?: ?\\W}...!!!!!!!!!!"
  - "{field:(?:content|text|reasoning)\\W?: ?\\W}...���"
  - "{field:\"(?:content|text)\": ?\" *}{unit:[^\" ][^\"]*?}{again:(?: *(?P=unit))(?: *(?P=unit))+[^\"]?[^\"]?\"}...finish_reason{why:\\W+length}"
  - "Generated text: {open:\\W *}{unit:[^ ].*?}{again:(?: *(?P=unit))(?: *(?P=unit))(?: *(?P=unit))(?: *(?P=unit))+}"
  - "{start:^\\W?}!!!!!!{more:!*\\W*$}"
  - "{field:Generated text|[Oo]utput|[Rr]esponse|[Aa]nswer}{colon:\\W+}!!!!!!"
  severity: warning
  certainty: inferred
  suspects: [speculation, graphs, kv-transfer]
  source: the answer in the log
  en:
    title: An answer repeats one token or is garbled
    cause: "A row of exclamation marks is token 0, which NaN logits give: from damaged or wrongly read weights, or from float16. Otherwise graph replay, speculative decoding or a failed KV transfer is the usual cause."
    fix: Compare the weights' checksums with the repository's, and check --quantization, --dtype and the chat template. Then compare with --enforce-eager, and without speculative decoding, prefix caching and KV transfer, one at a time.
  zh:
    title: 回答在重复同一个 token 或出现乱码
    cause: 连续的感叹号是 0 号 token，源于 logits 为 NaN：权重损坏、按错误的格式读取，或 float16 溢出。其他常见原因有图回放、投机解码和 KV 传输失败。
    fix: 对照仓库核对权重的校验和，并检查 --quantization、--dtype 和对话模板。再与 --enforce-eager 的结果对比，并逐一关闭投机解码、前缀缓存和 KV 传输。
- id: drafts-never-accepted
  match: ["Avg Draft acceptance rate: 0.0%"]
  severity: warning
  at_least: 3
  certainty: inferred
  change: {flags: {speculative-config: {enforce_eager: true}}}
  source: vLLM's metrics of speculative decoding
  en:
    title: Speculative decoding has no draft accepted
    cause: The draft model or the MTP layer does not fit the weights, was not loaded, or computes wrongly in a graph. The server is then slower than without it.
    fix: "Use weights that include the MTP layer, or the matching draft model. Try `\"enforce_eager\": true` in --speculative-config, or remove that flag."
  zh:
    title: 投机解码的草稿从未被接受
    cause: 草稿模型或 MTP 层与权重不配套、没有加载，或在图模式下计算有误。此时服务比不开投机解码更慢。
    fix: "使用包含 MTP 层的权重或配套的草稿模型。可在 --speculative-config 中设置 `\"enforce_eager\": true`，或去掉该参数。"
exceptions:
- id: grammar-rejects-token
  error: 'Failed to advance FSM|grammar rejected tokens'
  blame: engine
  suspects: [speculation, async-scheduling]
  certainty: inferred
  source: vLLM's structured output
  en:
    title: "Structured output got a token that its grammar forbids: {error}"
    cause: The grammar's mask was not applied to the right position, as happens with speculative decoding, asynchronous scheduling or a reasoning parser, or the logits were NaN.
    fix: Try without --speculative-config, then with --no-async-scheduling, and upgrade vllm-ascend.
  zh:
    title: 结构化输出得到了语法不允许的 token：{error}
    cause: 语法掩码没有作用在正确的位置（见于投机解码、异步调度或推理解析器），或 logits 为 NaN。
    fix: 先尝试去掉 --speculative-config，再尝试 --no-async-scheduling，并升级 vllm-ascend。
- id: token-out-of-vocabulary
  error: 'is out of vocabulary|out of range integral type conversion'
  blame: engine
  suspects: [speculation, async-scheduling]
  certainty: inferred
  source: vLLM's check of a prompt; the tokenizers library
  en:
    title: "A token id lies outside the vocabulary: {error}"
    cause: In an answer, it is usually the placeholder -1 of speculative decoding or asynchronous scheduling. In a prompt, the tokenizer is not the model's own.
    fix: Check that the client and the server use the model's tokenizer, and upgrade vllm-ascend.
  zh:
    title: token id 超出了词表范围：{error}
    cause: 若出现在回答中，通常是投机解码或异步调度的占位符 -1；若出现在 prompt 中，则是 tokenizer 与模型不配套。
    fix: 确认客户端和服务端使用模型自带的 tokenizer，并升级 vllm-ascend。
# What `--symptom` takes. The order of the suspects follows the titles of vllm-ascend's fixes.
symptoms:
- id: wrong-output
  certainty: unresolved
  suspects: [speculation, graphs, context-parallel, quantization, kv-transfer, kv-cache-dtype, long-context]
  source: vllm-ascend's fixes of accuracy
  en:
    title: The answers are wrong, and no error was logged
    cause: Where only some requests are wrong, a feature is usually at fault. Where all are, so may be damaged weights, the dtype or the chat template.
    fix: "If every answer is wrong, check the weights' checksums, --dtype and the chat template. `ascend accuracy {model}` compares the answers with a reference."
  zh:
    title: 输出异常，但日志中没有错误
    cause: 若只有部分请求异常，通常是某个特性的问题；若全部异常，也可能是权重损坏、数据类型或对话模板的问题。
    fix: "若所有回答都异常，请检查权重的校验和、--dtype 和对话模板。`ascend accuracy {model}` 可将回答与参考结果对比。"
- id: hang
  certainty: unresolved
  suspects: [data-parallel, speculation, kv-transfer, graphs, aiv, async-scheduling]
  source: vllm-ascend's fixes of hangs
  en:
    title: The engine hangs, and no error was logged
    cause: Usually one rank takes another path than the others, which then wait for it.
    fix: "While it hangs, run `ascend doctor --pid PID`, which reads the stacks of its workers. `ascend bisect --recipe YOUR_SCRIPT` or `ascend bisect {model} -- YOUR_VLLM_FLAGS` finds the switch that stops it."
  zh:
    title: 引擎卡住，但日志中没有错误
    cause: 通常是某个 rank 走了与其他 rank 不同的路径，其他 rank 因而一直等待。
    fix: "卡住时运行 `ascend doctor --pid PID`，它会读取各 worker 的调用栈。`ascend bisect --recipe 你的启动脚本` 或 `ascend bisect {model} -- 你的vLLM参数` 可找出能消除故障的开关。"
