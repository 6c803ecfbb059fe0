# Log signatures: shapes that a kernel's tiling, or Triton's compiler, cannot take.
version: 1
signatures:
- id: triton-buffer-overflow
  match: ["{buffer:ub|cbuf|cc|ca|cb} overflow, requires ... bits"]
  certainty: inferred
  survivable: true
  not_in_warnings: true
  source: triton-ascend's migration guide
  en:
    title: A Triton kernel's block does not fit the chip's on-core buffer ({buffer} overflow)
    cause: The block grows with the model's head or hidden size, or with the batch. It is a limit of the kernel, not of device memory.
    fix: Use the vllm-ascend, triton-ascend and CANN that the model's tutorial names. Until then, lower --max-num-seqs or the drafts, raise --tensor-parallel-size, or replace the kernel with `ascend serve --fallback OP`.
  zh:
    title: Triton 算子的分块超出片上缓冲区（{buffer} overflow）
    cause: 分块大小随模型的头维度、隐藏维度或 batch 增长。这是算子的限制，与显存无关。
    fix: 使用模型教程指定的 vllm-ascend、triton-ascend 和 CANN。在此之前可调低 --max-num-seqs 或草稿数，调高 --tensor-parallel-size，或用 `ascend serve --fallback OP` 替换该算子。
- id: attention-lengths-differ
  match:
  - "must be equal to the last element of actualSeq"
  - "When layout is TND"
  - "layout is TND, ...actual"
  - "actualSeq...{relation:should be (?:equal|greater|less|not)}"
  - "actual_seq...{relation:should be (?:equal|greater|less|not)}"
  unless: ["queryD(...valueD(...must be"]
  certainty: inferred
  symptom: true
  suspects: [graphs, speculation, flashcomm]
  explains: [operator-failed, cann-message, tiling-failed]
  not_in_warnings: true
  source: vllm-ascend's history; CANN's check of FusedInferAttentionScore
  en:
    title: Attention's sequence lengths do not fit its batch
    cause: The batch was padded, for a graph, FlashComm1, data parallelism or speculative decoding, and the lengths were not. Several such bugs have been patched.
    fix: Upgrade vllm-ascend. Until then, try --enforce-eager, or turn off speculative decoding or FlashComm1.
  zh:
    title: 注意力的序列长度与 batch 不符
    cause: batch 因图模式、FlashComm1、数据并行或投机解码被填充，而序列长度没有同步。此类缺陷已修复过多个。
    fix: 升级 vllm-ascend。在此之前可尝试 --enforce-eager，或关闭投机解码、FlashComm1。
- id: attention-shape-unsupported
  match:
  - "headDim ...{verb:not support|only support|should be|must be}"
  - "head_dim ...{verb:not support|only support}"
  - "headSize ...{verb:not support|only support|should be|must be}"
  - "numHeads / numKvHeads"
  - "numHeads/numKeyValueHeads"
  - "blockSize ...{verb:should be|must be|only support}"
  - "v head dim must be"
  - "queryD(...valueD(...must be"
  certainty: inferred
  explains: [operator-failed, cann-message, tiling-failed]
  not_in_warnings: true
  source: CANN's checks of its attention operators
  en:
    title: The attention kernel does not take this head size, head count or block size
    cause: Each chip and CANN has kernels for some sizes only, and tensor parallelism changes the heads on each rank.
    fix: Use the CANN, the release and the --tensor-parallel-size of the model's tutorial, and leave --block-size at its default.
  zh:
    title: 注意力算子不支持该头维度、头数或 block 大小
    cause: 每种芯片和 CANN 只支持部分尺寸，而张量并行会改变每个 rank 的头数。
    fix: 使用模型教程指定的 CANN、版本和 --tensor-parallel-size，并保持 --block-size 为默认值。
- id: conv1d-tiling-failed
  match: ["CausalConv1d...{what:[Tt]iling}...{how:[Ff]ail}"]
  role: vague
  certainty: inferred
  suspects: [speculation]
  explains: [operator-failed, cann-message, tiling-failed]
  not_in_warnings: true
  source: "@notes !14161"
  en:
    title: The conv1d kernel of a hybrid model rejects a batch (CausalConv1d tiling)
    cause: It was traced to MTP speculative decoding near the end of a request, where the accepted tokens outnumber the segment.
    fix: Remove --speculative-config, or try a later release.
  zh:
    title: 混合模型的 conv1d 算子拒绝了某个 batch（CausalConv1d tiling）
    cause: 已知案例源于 MTP 投机解码：请求接近结束时，接受的 token 数超过了分段长度。
    fix: 去掉 --speculative-config，或尝试更新的版本。
- id: moe-dispatch-limit
  match:
  - "{operator:MoeDistribute[A-Za-z0-9]*|DispatchFFNCombine|DispatchGmmCombineDecode} do tiling failed"
  - "epWorldSize ...{verb:is invalid|should be|must be|only support}"
  - "moeExpertNum ...{verb:is invalid|should be|must be|only support}"
  - "globalBs ...{verb:is invalid|should be|must be|only support}"
  - "dim0(BS) is invalid"
  - "batchsize is invalid"
  role: vague
  certainty: inferred
  suspects: [fused-mc2, expert-parallel]
  explains: [operator-failed, cann-message, tiling-failed]
  not_in_warnings: true
  source: vllm-ascend's csrc; CANN's checks of its MC2 operators
  en:
    title: MoE's dispatch kernel (MC2) does not take this batch or this expert layout
    cause: It limits the tokens on each rank, the experts on each rank and the number of ranks, and needs a large enough HCCL buffer.
    fix: Lower --max-num-seqs or the drafts, raise HCCL_BUFFSIZE, and use the parallel sizes of the model's tutorial. Otherwise turn off fused MC2, or --enable-expert-parallel.
  zh:
    title: MoE 分发算子（MC2）不支持该 batch 或专家布局
    cause: 它限制每个 rank 的 token 数、专家数以及 rank 总数，并需要足够大的 HCCL 缓冲区。
    fix: 调低 --max-num-seqs 或草稿数，调高 HCCL_BUFFSIZE，并使用模型教程中的并行配置。否则请关闭融合 MC2 或 --enable-expert-parallel。
- id: operator-not-on-this-chip
  match:
  - "does not support opType [{operator}]"
  - "No supported Ops kernel and engine are found"
  - "of Ops kernel ... is unsupported"
  - "EZ3002"
  - "EZ3003"
  - "support for {soc:Ascend(?:310P|910B|910_9|950)[A-Za-z0-9_]*} is not implemented"
  - "is not supported on this {what:[Ss]o[Cc]|platform|device}...ERR0"
  - "Get regInfo failed, The binary_info_config.json"
  certainty: inferred
  explains: [operator-failed, cann-message, tiling-failed, kernel-config-missing]
  not_in_warnings: true
  source: CANN's error messages
  en:
    title: "CANN has no such operator for this chip[[: {operator}]]"
    cause: The model or the feature uses an operator that this chip lacks, at least for this dtype, or the ops package is older than the release needs, or is for another chip.
    fix: "[[On a {its_chip}, which has no bfloat16, use `--dtype float16`. ]]Install the CANN and ops package that the release lists, or use its image for this chip. Otherwise avoid the feature, or use `ascend serve --fallback OP`."
  zh:
    title: CANN 在本芯片上没有该算子[[：{operator}]]
    cause: 模型或功能用到了本芯片不支持的算子或数据类型，或 ops 包比该版本要求的旧，或对应其他芯片。
    fix: "[[{its_chip} 不支持 bfloat16，请使用 `--dtype float16`。]]安装该版本配套的 CANN 和 ops 包，或使用对应本芯片的镜像。否则请避开该功能，或使用 `ascend serve --fallback OP`。"
- id: operator-does-not-compile
  match: ["Failed to compile Op", "Failed to precompile Op", "compile op ... failed", "Compile operator failed"]
  role: vague
  not_in_warnings: true
  explains: [operator-failed, cann-message]
  certainty: inferred
  source: CANN's error messages
  en:
    title: "CANN cannot compile an operator"
    cause: "It compiles one only where the ops (kernels) package has no binary for this chip and dtype, and its compiler needs several Python packages."
    fix: "Install the ops package for this chip and this CANN, with numpy below 2, decorator, scipy, attrs and psutil, or use the image for this chip. On a 310P, use `--dtype float16`."
  zh:
    title: "CANN 无法编译某个算子"
    cause: "只有 ops（kernels）包缺少对应芯片和数据类型的二进制时才会在线编译，而其编译器依赖若干 Python 包。"
    fix: "安装对应本芯片和当前 CANN 的 ops 包，以及低于 2 的 numpy、decorator、scipy、attrs 和 psutil，或使用对应的镜像。310P 上请使用 `--dtype float16`。"
- id: weight-layout-refused
  match:
  - "{what:[Ff]ormat}...{verb:must be|should be|only support|not support}...FRACTAL_NZ"
  - "FRACTAL_NZ...{verb:not support|is invalid}"
  - "FRACTAL_NZ mode is enabled"
  not_in_warnings: true
  explains: [operator-failed, cann-message, tiling-failed]
  certainty: inferred
  source: CANN's checks of formats; vllm-ascend's worker
  en:
    title: The NZ layout of a weight does not suit an operator or a weight update
    cause: vllm-ascend converts some weights to the NZ layout. Some operators need it, others refuse it, and weights in it cannot be updated in place.
    fix: "Try the other setting: VLLM_ASCEND_ENABLE_NZ=0 turns it off and 1 restores the default (weight_nz_mode in newer releases). Reinforcement learning needs it off."
  zh:
    title: 权重的 NZ 布局与算子或权重更新不符
    cause: vllm-ascend 会把部分权重转为 NZ 布局。有的算子要求该布局，有的不接受，且该布局的权重无法原地更新。
    fix: 尝试另一种设置：VLLM_ASCEND_ENABLE_NZ=0 关闭，1 恢复默认（较新版本为 weight_nz_mode）。强化学习场景需要关闭。
- id: operator-shapes-differ
  match:
  - "EZ1001...{verb:cannot|can not|can't} broadcast"
  - "shape is not equal x1 shape"
  - "EZ1001...{what:Shape of .+ should be}"
  role: vague
  symptom: true
  suspects: [flashcomm, speculation, graphs]
  not_in_warnings: true
  explains: [operator-failed, cann-message, tiling-failed]
  certainty: inferred
  source: CANN's checks of shapes; vllm-ascend's csrc
  en:
    title: An operator got tensors whose shapes do not agree
    cause: Usually one of them was padded for a graph or for drafts, or split among the ranks by FlashComm1, and the other was not.
    fix: Upgrade vllm-ascend.
  zh:
    title: 算子的各输入张量形状不一致
    cause: 通常是其中一个因图模式或草稿被填充，或被 FlashComm1 切分到各 rank，而另一个没有。
    fix: 升级 vllm-ascend。
- id: matmul-sizes-differ
  match: ["k-axis of the two inputs are different"]
  role: vague
  certainty: inferred
  explains: [operator-failed, cann-message, tiling-failed]
  source: CANN's check of its matmul
  en:
    title: A matrix product got a weight of another size than its input
    cause: The weight is split, packed or transposed otherwise than the layer expects. A quantization format, the NZ layout, a draft model or a reload of weights can do that.
    fix: Check that the weights, and a draft model's, fit this model and release. Try VLLM_ASCEND_ENABLE_NZ=0, or another --tensor-parallel-size.
  zh:
    title: 矩阵乘的权重与输入尺寸不符
    cause: 权重的切分、打包或转置方式与该层的预期不同。量化格式、NZ 布局、草稿模型或重新加载权重都可能导致。
    fix: 确认权重（含草稿模型）与该模型和版本配套。可尝试 VLLM_ASCEND_ENABLE_NZ=0，或换一个 --tensor-parallel-size。
- id: tiling-failed
  match:
  - "{operator} do tiling failed"
  - "Tiling failed"
  - "tiling failed"
  - "Tiling Failed"
  - "Failed to execute tiling"
  - "NnopbaseExecutorDoTiling(executor) failed"
  - "NnopbaseExecutorTilingAndUpdateBinInfo(executor) failed"
  role: vague
  certainty: inferred
  explains: [operator-failed, cann-message]
  not_in_warnings: true
  source: CANN's error messages
  en:
    title: "A kernel cannot tile the shapes that it was given[[: {operator}]]"
    cause: A size is empty, too large or not aligned for it, or CANN is not the release's version. The line above CANN's trace names the size.
    fix: If it comes under load, lower --max-num-batched-tokens or --max-num-seqs. If it comes at start-up, use the CANN and the --tensor-parallel-size of the model's tutorial. `ascend ops` shows whether the operator has a fallback.
  zh:
    title: 算子无法对传入的形状做 tiling[[：{operator}]]
    cause: 某个尺寸为空、过大或未对齐，或 CANN 版本不配套。CANN 调用栈上方的那一行给出了具体尺寸。
    fix: 若在高负载时出现，请调低 --max-num-batched-tokens 或 --max-num-seqs。若在启动时出现，请使用模型教程指定的 CANN 和 --tensor-parallel-size。`ascend ops` 可显示该算子是否有回退实现。
- id: atb-operator-failed
  match: ["current working operator name is {operator:[A-Za-z]+Operation}"]
  details: ["name is Reshape...{cache:Cache}"]
  role: vague
  asynchronous: true
  certainty: inferred
  explains: [asynchronous-error]
  source: torch-npu's ATB operators
  en:
    title: ATB's {operator} failed
    cause: "[[This one writes the KV {cache}, and takes it only in the model's own dtype, not quantized. ]]ATB, which comes with NNAL, writes its reason to its own log. Usually it refuses a dtype or a head size on this chip, or NNAL is not of CANN's version."
    fix: "[[Leave the KV {cache} unquantized: remove --kv-cache-dtype. ]]Read ~/ascend/log/atb. Install the NNAL and CANN that the release lists, use --dtype float16 on a 310P, or try `ascend serve --tier torch`."
  zh:
    title: ATB 的 {operator} 执行失败
    cause: "[[该算子负责写入 KV {cache}，只接受与模型相同的类型，不支持量化。]]ATB（随 NNAL 提供）把原因写在自己的日志里。通常是它在本芯片上不支持某个数据类型或头维度，或 NNAL 与 CANN 版本不一致。"
    fix: "[[若为 KV {cache} 设置了 --kv-cache-dtype，请去掉它。]]查看 ~/ascend/log/atb。安装该版本配套的 NNAL 和 CANN，310P 上使用 --dtype float16，或尝试 `ascend serve --tier torch`。"
- id: triton-launch-failed
  match: ["current working operator name is {operator:_?[a-z][a-z0-9_]*_kernel[a-z0-9_]*}"]
  role: vague
  asynchronous: true
  certainty: inferred
  explains: [asynchronous-error]
  source: triton-ascend's migration guide
  en:
    title: The Triton kernel {operator} failed to launch or to run
    cause: On a long input, its grid may have passed the limit of 65535 blocks. Otherwise it, or a kernel before it, faulted.
    fix: Lower --max-num-batched-tokens, or `export TRITON_ALL_BLOCKS_PARALLEL=1`. Upgrade vllm-ascend and triton-ascend, or replace the kernel with `ascend serve --fallback OP`.
  zh:
    title: Triton 算子 {operator} 启动或执行失败
    cause: 输入较长时，其网格可能超过了 65535 的上限；否则是它或它之前的算子发生了异常。
    fix: 调低 --max-num-batched-tokens，或 `export TRITON_ALL_BLOCKS_PARALLEL=1`。升级 vllm-ascend 和 triton-ascend，或用 `ascend serve --fallback OP` 替换该算子。
- id: batch-above-compiled-range
  match: ["out of considered ranges"]
  certainty: inferred
  suspects: [speculation, flashcomm, graphs]
  source: vLLM's piecewise_backend.py
  en:
    title: A batch is larger than any that the model was compiled for
    cause: Padding or draft tokens took it past --max-num-batched-tokens.
    fix: Raise --max-num-batched-tokens above --max-num-seqs times the drafts plus one, as a multiple of the tensor parallel size; or use --enforce-eager.
  zh:
    title: batch 超出了模型编译时的范围
    cause: 填充或草稿 token 使其超过了 --max-num-batched-tokens。
    fix: 将 --max-num-batched-tokens 调到大于 --max-num-seqs 乘以（草稿数加一），并取张量并行度的倍数；或使用 --enforce-eager。
