# The map from the engine's code to its features. switches.yaml says how to do without each. `FeatureEntry` in
# schema.py explains the keys. The names come from the wheels of vLLM and vllm-ascend, and a test finds each there.
# The weights follow how often each feature is named in vllm-ascend's fixes, and are model-labelled.
version: 1
features:
- id: speculation
  modules: [spec_decode/, config/speculative.py]
  names: [mtp, eagle, eagle3, dflash, dspark, medusa, ngram, proposer, speculator, drafter, draft, speculative, spec_decode, spec_decoding, spec_token, spec_tokens, rejection_sampler, rejection_sample, reject_sample, rejection_greedy, rejection_random, recovered_tokens, prepare_inputs_padded, num_accepted_tokens, aux_hidden, target_hidden_states, target_token_ids, bonus_token, bonus_logits, decode_threshold, valid_sampled_token_count, lookahead, suffix_decoding, extract_hidden_states, nextn]
  enabled: [speculative-config]
  usual: true
  unusual: ["mentions~caller|trainer|all-flags", chip~310P, 'model~qwen2|qwq|qwen3-\d[.\d]*b|[-_.\d]VL|omni|OCR|embed|rerank|bge|bert|llava|internvl|minicpm|glm.?4v?-9b|whisper']
  signs: [step.drafts, "writers~proposer|speculative|speculator|mtp|eagle", "mentions~Spec\\w+ metrics"]
  weight: 4
  triggers: [graphs, async-scheduling]
  common_since: "0.11"
  en: {title: "speculative decoding (MTP, EAGLE)", cause: "Draft tokens change the sizes of a batch, which padding, graphs and kernels must all follow."}
  zh: {title: 投机解码（MTP、EAGLE）, cause: 草稿 token 会改变 batch 的大小，填充、图和算子都必须与之一致。}
- id: context-parallel
  modules: [context_parallel/]
  names: [dcp, pcp, cp, context_parallel, context_parallelism]
  enabled: [decode-context-parallel-size>1, prefill-context-parallel-size>1, additional-config.enable_dsa_cp]
  signs: ["writers~_[DP]CP\\d"]
  weight: 4
  triggers: [graphs, speculation]
  en: {title: context parallelism, cause: "It splits a sequence among ranks, and supports only some models and some mixes with graphs and speculation."}
  zh: {title: 上下文并行, cause: 它把序列切分到多个 rank，只支持部分模型，与图模式和投机解码的组合也有限。}
- id: kv-pool
  depends_on: host
  modules: [kv_pool/, kv_offload/]
  names: [ascend_store, kv_pool, kvpool, mooncake_store, mooncake_backend, memcache, lmcache, ucm, yuanrong, cpu_offload, offloading, pool_worker, pool_scheduler]
  enabled: ["kv-transfer-config~store|offload|ucm|lmcache|multi", kv-offloading-size]
  signs: ["writers~pool_worker|pool_scheduler|_backend\\.py|_store", MOONCAKE_CONFIG_PATH, MMC_LOCAL_CONFIG_PATH]
  weight: 4
  en:
    title: the KV pool or offload
    cause: It copies KV blocks to and from a store outside the engine.
    fix: Check that the store's master is reachable and has room, that its config file and library are the same on all nodes, and that PYTHONHASHSEED is set alike. A connector from elsewhere, such as LMCache, must be its Ascend build for this chip and this vLLM.
  zh:
    title: KV 池化或卸载
    cause: 它在引擎与外部存储之间搬运 KV block。
    fix: 确认存储的 master 可达且容量充足，各节点的配置文件和库一致，PYTHONHASHSEED 相同。LMCache 等第三方 connector 须使用适配本芯片和当前 vLLM 的 Ascend 版本。
- id: kv-transfer
  depends_on: host
  modules: [kv_p2p/]
  wrappers: [kv_transfer/, config/kv_transfer.py]
  names: [mooncake, llmdatadist, kv_transfer, kv_connector, kv_cache_transfer, kv_cache_recving, kv_cache_sending, kv_xfer, remote_kv, transfer_engine, adxl, hixl, kv_producer, kv_consumer, remote_block_ids, remote_engine_id, do_remote_prefill, do_remote_decode, side_channel, finished_recving, finished_sending, recompute_scheduler]
  enabled: ["kv-transfer-config~mooncake(?!\\w*store)|llmdatadist|nixl|multi|producer|consumer"]
  signs: [step.transfer, "writers~mooncake\\w*connector|llmdatadist"]
  weight: 3
  triggers: [speculation, prefix-caching]
  en:
    title: KV transfer between prefill and decode
    cause: Both sides must agree on the layout of the KV blocks, and reach each other over the NPUs' own network.
    fix: Give prefill and decode the same release, block size, prefix caching and speculation, and the true tp_size and dp_size in kv_connector_extra_config. Check kv_port, and the links and TLS setting with hccn_tool. Read the other side's log too.
  zh:
    title: 跨实例的 KV 传输（PD 分离）
    cause: 两侧的 KV block 布局必须一致，且能通过 NPU 网络互通。
    fix: 让 prefill 和 decode 使用相同的版本、block size、前缀缓存和投机解码设置，kv_connector_extra_config 中的 tp_size 和 dp_size 须与实际一致。检查 kv_port，并用 hccn_tool 检查链路和 TLS 设置。同时查看对端日志。
- id: eplb
  modules: [eplb/]
  names: [eplb, expert_map_path, expert_load_balancer, log2phy, redundant_experts, moe_load, expert_load, physical_experts, global_expert_map, redundancy, expert_map, redundant]
  enabled: [additional-config.dynamic_eplb, additional-config.expert_map_path, additional-config.eplb_config, enable-eplb, DYNAMIC_EPLB]
  signs: [writers~eplb]
  weight: 4
  en: {title: expert load balancing (EPLB), cause: "It moves experts between ranks, and supports only some models and weight formats."}
  zh: {title: 专家负载均衡（EPLB）, cause: 它在 rank 之间迁移专家，只支持部分模型和权重格式。}
- id: lora
  modules: [lora/]
  names: [lora, loras, punica, bgmv, sgmv]
  enabled: [enable-lora]
  signs: [step.lora, writers~punica]
  weight: 4
  triggers: [graphs]
  en: {title: LoRA, cause: "Its layers and kernels support only some models, ranks and weight formats."}
  zh: {title: LoRA, cause: 它的层和算子只支持部分模型、秩和权重格式。}
- id: flashcomm
  names: [flashcomm, flashcomm1, flashcomm2, flash_comm, sequence_parallel, sequence_parallelism, maybe_all_gather_and_maybe_unpad, maybe_pad_and_reduce, maybe_chunk_residual, matmul_and_reduce, mm_reduce_scatter, enable_sp, shared_expert_dp]
  enabled: [VLLM_ASCEND_ENABLE_FLASHCOMM1, VLLM_ASCEND_FLASHCOMM2_PARALLEL_SIZE, additional-config.enable_flashcomm1, additional-config.enable_flashcomm2_parallel_size, additional-config.enable_shared_expert_dp, compilation-config.pass_config.enable_sp]
  weight: 3
  triggers: [speculation, graphs]
  common_since: "0.11"
  en: {title: FlashComm (sequence parallelism), cause: "It pads the tokens and splits them among the ranks, which every layer must follow."}
  zh: {title: FlashComm（序列并行）, cause: 它会填充 token 并切分到各 rank，每一层都必须与之一致。}
- id: torchair
  modules: [torchair/]
  names: [torchair]
  enabled: [additional-config.torchair_graph_config.enabled]
  signs: [writers~torchair]
  weight: 3
  en: {title: the TorchAir graph mode, cause: "It supports few models, and later releases dropped it.", fix: Delete a stale .torchair_cache.}
  zh: {title: TorchAir 图模式, cause: 它支持的模型很少，后续版本已将其移除。, fix: 删除过期的 .torchair_cache。}
- id: xlite
  modules: [xlite/xlite.py]
  wrappers: [xlite/]
  enabled: [additional-config.xlite_graph_config.enabled]
  weight: 3
  en: {title: the Xlite graph mode, cause: It supports few models and block sizes.}
  zh: {title: Xlite 图模式, cause: 它支持的模型和 block size 很少。}
- id: fusion-passes
  modules: [compilation/passes/]
  wrappers: [npugraph_ex/]
  names: [npugraph_ex, fusion_pass, graph_fusion_pass_manager, qkv_rmsnorm_rope, static_kernel]
  enabled: ["graph-mode~full|piecewise"]
  default: true
  weight: 1
  triggers: [graphs]
  common_since: "0.12"
  en: {title: the compiler's fusion passes (npugraph_ex), cause: They rewrite the compiled model with fused kernels.}
  zh: {title: 编译期融合（npugraph_ex）, cause: 它们用融合算子改写编译后的模型。}
- id: graphs
  modules: [torch_npu/npu/graphs.py]
  wrappers: [compilation/, acl_graph.py, aclgraph_utils.py, config/compilation.py, torch/_dynamo/, _inductor/]
  names: [capture_model, graph_params, attn_params, full_graph, graph_capture, graph_task_update, cudagraph_capture_sizes, cudagraph_dispatcher, capture_sizes, capture_begin, capture_end, npu_graph, aclgraphs, aclgraph_support, cudagraph_support, replay, uniform_decode, batch_descriptor, capturing, piecewise, full_decode_only]
  enabled: ["graph-mode~full|piecewise"]
  default: true
  signs: [writers~acl_graph, "mentions~graph|stream"]
  weight: 3
  triggers: [speculation]
  common_since: "0.9"
  en: {title: graph mode (ACL graphs), cause: "A graph fixes shapes and addresses at capture, and each model's attention must support that."}
  zh: {title: 图模式（ACL Graph）, cause: 图在捕获时固定了形状和地址，需要模型的 attention 支持。}
- id: prefix-caching
  needs_requests: true
  modules: [core/block_pool.py, worker/mamba_utils.py, patch_mamba_utils.py]
  names: [prefix_caching, prefix_cache, find_longest_cache_hit, cache_full_blocks, get_computed_blocks, block_hash, block_hashes, hash_block_size, mamba_cache_mode, preprocess_mamba, postprocess_mamba, batch_memcpy]
  enabled: [enable-prefix-caching]
  default: true
  signs: [step.cached]
  weight: 2
  triggers: [speculation, async-scheduling]
  common_since: "0.9"
  en: {title: prefix caching, cause: It is least mature for hybrid (Mamba) models and together with speculation.}
  zh: {title: 前缀缓存, cause: 它在混合（Mamba）模型上以及与投机解码同用时最不成熟。}
- id: async-scheduling
  needs_requests: true
  wrappers: [sched/async_scheduler.py]
  names: [async_scheduling, prev_sampled_token_ids, num_output_placeholders, prepare_input_ids]
  enabled: [async-scheduling]
  default: true
  weight: 2
  triggers: [speculation]
  common_since: "0.14"
  en: {title: asynchronous scheduling, cause: It prepares a step before the last one's tokens are known.}
  zh: {title: 异步调度, cause: 它在上一步的 token 尚未确定时就准备下一步。}
- id: pipeline-parallel
  names: [pipeline_parallel, pipeline_parallelism, pp_group, pp_missing_layer, recv_tensor_dict, send_tensor_dict, irecv_tensor_dict, isend_tensor_dict, supports_pp, pp_rank, pp_size, empty_intermediate_tensors]
  enabled: [pipeline-parallel-size>1]
  signs: ["writers~_PP\\d"]
  weight: 3
  triggers: [speculation, async-scheduling]
  en: {title: pipeline parallelism, cause: "Each stage has only some layers, which many models and features do not expect."}
  zh: {title: 流水线并行, cause: 每个 stage 只有部分层，许多模型和特性没有考虑这一点。}
- id: fused-mc2
  names: [fused_mc2, dispatch_ffn_combine, dispatch_gmm_combine_decode, mega_moe]
  enabled: [VLLM_ASCEND_ENABLE_FUSED_MC2, additional-config.enable_fused_mc2]
  weight: 3
  en: {title: the fused MoE communication (fused MC2), cause: Its kernel supports only some weight formats and sizes.}
  zh: {title: MoE 通算融合（fused MC2）, cause: 该算子只支持部分权重格式和规模。}
- id: expert-parallel
  names: [mc2, moe_distribute, token_dispatcher, token_dispatch, token_combine, all2all, alltoall, all_to_all, expert_parallel, ep_size]
  enabled: [enable-expert-parallel]
  signs: ["writers~_EP\\d"]
  weight: 2
  triggers: [fused-mc2, aiv, graphs]
  en:
    title: MoE communication (expert parallelism)
    cause: Its dispatch and combine kernels limit the tokens of a step and the experts of a rank, and need every rank to take part.
    fix: Raise HCCL_BUFFSIZE or lower --max-num-seqs, and let the number of ranks divide the experts.
  zh:
    title: MoE 通信（专家并行）
    cause: dispatch 和 combine 算子限制每步的 token 数和每个 rank 的专家数，且要求所有 rank 参与。
    fix: 调大 HCCL_BUFFSIZE 或调小 --max-num-seqs，并让专家数能被 rank 数整除。
- id: data-parallel
  depends_on: host
  modules: [engine/coordinator.py, worker/dp_utils.py]
  names: [data_parallel, across_dp, dp_group, dp_rank, dp_size, dp_metadata, execute_dummy_batch, has_unfinished_dp, dp_coordinator]
  enabled: [data-parallel-size>1]
  signs: ["writers~Worker_DP\\d|EngineCore_DP[1-9]"]
  weight: 2
  triggers: [speculation, graphs]
  en:
    title: data parallelism
    cause: All replicas step together, so one that dies, lags or is set up otherwise stops the others.
    fix: Read the other ranks' and nodes' logs for an earlier error. Give all nodes the same flags, address and port, and set GLOO_SOCKET_IFNAME, HCCL_SOCKET_IFNAME and HCCL_IF_IP.
  zh:
    title: 数据并行
    cause: 所有副本同步推进，任一副本退出、落后或配置不同都会拖住其他副本。
    fix: 在其他 rank 和节点的日志中查找更早的错误。各节点使用相同的参数、地址和端口，并设置 GLOO_SOCKET_IFNAME、HCCL_SOCKET_IFNAME 和 HCCL_IF_IP。
- id: weight-sharding
  modules: [layer_shard_linear.py, shared_weight_layer.py]
  names: [layer_sharding, finegrained_tp, lmhead_tp, oproj_tp, embedding_tp, mlp_tp]
  enabled: [additional-config.layer_sharding, additional-config.finegrained_tp_config]
  weight: 2
  en:
    title: "the sharding of single layers (layer_sharding, fine-grained tensor parallelism)"
    cause: "It spreads some weights over further ranks, and supports only some models and roles."
    fix: "Remove layer_sharding and finegrained_tp_config from --additional-config."
  zh:
    title: "单层权重切分（layer_sharding、细粒度张量并行）"
    cause: "它把部分权重分散到更多 rank，只支持部分模型和角色。"
    fix: "从 --additional-config 中去掉 layer_sharding 和 finegrained_tp_config。"
- id: matmul-allreduce
  names: [matmul_all_reduce, matmul_allreduce, mm_all_reduce]
  weight: 2
  en:
    title: "the fused product and all-reduce"
    cause: "Its kernel needs an A2 with linked NPUs, and takes only some sizes and dtypes."
    fix: "Unset VLLM_ASCEND_ENABLE_MATMUL_ALLREDUCE, and remove enable_matmul_allreduce and fuse_allreduce_rms."
  zh:
    title: "矩阵乘与 all-reduce 融合"
    cause: "该算子需要 NPU 互联的 A2，且只支持部分尺寸和数据类型。"
    fix: "取消 VLLM_ASCEND_ENABLE_MATMUL_ALLREDUCE，并去掉 enable_matmul_allreduce 和 fuse_allreduce_rms。"
- id: weight-offload
  modules: [expert_transfer/]
  wrappers: [/offloader/]
  names: [cpu_offload_gb, expert_offload, uva]
  enabled: [cpu-offload-gb, offload-group-size]
  weight: 3
  en:
    title: "the offload of weights to the host"
    cause: "Few releases have it for the NPU, and few graph modes and weight formats work with it."
    fix: "Remove --cpu-offload-gb and the other offload settings, and use more NPUs or quantized weights."
  zh:
    title: "权重卸载到主机"
    cause: "只有少数版本在 NPU 上支持它，且可搭配的图模式和权重格式很少。"
    fix: "去掉 --cpu-offload-gb 及其他卸载设置，改用更多 NPU 或量化权重。"
- id: batch-invariance
  names: [batch_invariant]
  enabled: [VLLM_BATCH_INVARIANT]
  weight: 3
  en:
    title: "batch invariance"
    cause: "It replaces the usual kernels with its own, which take fewer shapes and graph modes."
    fix: "Unset VLLM_BATCH_INVARIANT."
  zh:
    title: "batch 不变性"
    cause: "它用自己的算子替换常规算子，支持的形状和图模式较少。"
    fix: "取消 VLLM_BATCH_INVARIANT。"
- id: encoder-transfer
  wrappers: [ec_transfer/]
  names: [ec_connector]
  enabled: [ec-transfer-config]
  weight: 2
  en:
    title: "the separate encoder instance (EPD)"
    cause: "Both instances must have the same model and release, and share the encoder cache's store."
    fix: "Check --ec-transfer-config and its shared path on both sides, or remove it."
  zh:
    title: "独立的 encoder 实例（EPD 分离）"
    cause: "两个实例的模型和版本必须一致，并共用 encoder cache 的存储。"
    fix: "检查两侧的 --ec-transfer-config 及其共享路径，或去掉它。"
- id: multistream
  fails_on_device: true
  names: [multistream, multistream_overlap_shared_expert, weight_prefetch]
  enabled: [additional-config.multistream_overlap_shared_expert, additional-config.multistream_overlap_gate, additional-config.weight_prefetch_config]
  weight: 2
  en: {title: overlap on several streams, cause: Work on a second stream may race with the first.}
  zh: {title: 多流并行, cause: 第二条流上的任务可能与主流产生竞争。}
- id: aiv
  fails_on_device: true
  enabled: [HCCL_OP_EXPANSION_MODE~AIV]
  weight: 2
  en: {title: collectives on the vector cores (AIV)}
  zh: {title: AIV 模式的集合通信}
- id: ascend-schedulers
  wrappers: [vllm_ascend/core/scheduler.py, patch_balance_schedule.py, core/scheduler_dynamic_batch.py, core/scheduler_profiling_chunk.py, core/schedule_config.py, _aware_scheduler.py, _first_scheduler.py, _lb_scheduler.py]
  names: [ascend_scheduler, balance_scheduling, balance_scheduler, balance_gather, profiling_chunk]
  enabled: [additional-config.ascend_scheduler_config.enabled, additional-config.enable_balance_scheduling, additional-config.profiling_chunk_config, additional-config.scheduler_config, VLLM_ASCEND_BALANCE_SCHEDULING]
  weight: 2
  en: {title: the schedulers of vllm-ascend, cause: "They copy vLLM's scheduler, and lag behind its changes."}
  zh: {title: vllm-ascend 自带的调度器, cause: 它们复制自 vLLM 的调度器，可能跟不上其变化。}
- id: mlapo
  names: [mlapo, mla_preprocess_only_decode, ascend_mla_preprocess, mla_prolog]
  weight: 2
  en: {title: the fused MLA preprocessing (MLAPO), cause: Its kernel supports only some weight formats and at most 1024 tokens., fix: "Turn it off with VLLM_ASCEND_ENABLE_MLAPO=0, or enable_mlapo in newer releases."}
  zh: {title: MLA 前处理融合（MLAPO）, cause: 该算子只支持部分权重格式，且最多 1024 个 token。, fix: 用 VLLM_ASCEND_ENABLE_MLAPO=0（新版本为 enable_mlapo）关闭它。}
- id: nz-weights
  names: [nz, npu_format_cast, trans_data]
  weight: 1
  en: {title: the NZ layout of weights, cause: "Not every operator takes it, and weights in it cannot be updated in place.", fix: "Turn it off with VLLM_ASCEND_ENABLE_NZ=0, or weight_nz_mode in newer releases."}
  zh: {title: 权重的 NZ 格式, cause: 并非所有算子都支持它，该格式的权重也不能原地更新。, fix: 用 VLLM_ASCEND_ENABLE_NZ=0（新版本为 weight_nz_mode）关闭它。}
- id: sleep-mode
  modules: [device_allocator/, weight_transfer/]
  names: [camem, sleep_mode, wake_up, update_weights, weight_update, reload_weights, weight_transfer]
  enabled: [enable-sleep-mode]
  signs: [mentions~trainer]
  needs_requests: true
  weight: 2
  triggers: [nz-weights]
  en: {title: sleep mode and weight updates, cause: "Its allocator does not work with expandable_segments, and needs the memory to be free again when it wakes.", fix: "Free the trainer's memory before the engine wakes, lower --gpu-memory-utilization, set VLLM_ASCEND_ENABLE_NZ=0, and unset expandable_segments."}
  zh: {title: 休眠模式与权重更新, cause: 它的分配器与 expandable_segments 不兼容，唤醒时也需要显存已被释放。, fix: 唤醒引擎前先释放训练侧的显存，调低 --gpu-memory-utilization，设置 VLLM_ASCEND_ENABLE_NZ=0，并去掉 expandable_segments。}
- id: weight-sync
  modules: [pyhccl]
  names: [py_hccl]
  outside_the_model: true
  weight: 2
  en:
    title: "a trainer's own HCCL link to the engine (weight sync)"
    cause: "The trainer calls into the worker to make it, so the two must be of versions that know each other."
    fix: "Upgrade vllm-ascend and the trainer together, give both sides an npu device and the same host and port, or run the engine inside the trainer (colocate)."
  zh:
    title: "训练侧与引擎之间的 HCCL 链路（权重同步）"
    cause: "它由训练侧调用 worker 建立，两者的版本必须相互适配。"
    fix: "同时升级 vllm-ascend 和训练框架，为两侧指定 npu 设备及相同的主机和端口，或改用共卡（colocate）模式。"
- id: cpu-binding
  names: [cpu_binding, bind_cpus]
  weight: 1
  en: {title: CPU binding, cause: It parses npu-smi and needs rights that a container may lack.}
  zh: {title: CPU 绑核, cause: 它依赖 npu-smi 的输出，且需要容器可能没有的权限。}
- id: v2-runner
  names: [v2_model_runner]
  wrappers: [worker/v2/, v1/worker/gpu/]
  enabled: [VLLM_USE_V2_MODEL_RUNNER]
  weight: 2
  en: {title: the V2 model runner}
  zh: {title: V2 model runner}
- id: ray
  depends_on: host
  wrappers: [executor/ray_]
  names: [ray_channel, placement_group, compiled_dag, initialize_ray_cluster]
  enabled: [distributed-executor-backend~ray, data-parallel-backend~ray]
  weight: 1
  en: {title: the Ray executor, fix: "Check that `ray status` shows every NPU, and export the variables before `ray start` on each node."}
  zh: {title: Ray 执行器, fix: 确认 `ray status` 能看到所有 NPU，并在每个节点 `ray start` 之前导出环境变量。}
- id: structured-output
  modules: [structured_output/]
  names: [grammar, xgrammar, bitmask, structured_output, structured_outputs, guided_decoding, llguidance]
  signs: [step.grammar, "mentions~response_format|guided_"]
  weight: 3
  triggers: [speculation, async-scheduling]
  en: {title: structured output, cause: "Requests with response_format, or with a required tool_choice, reach it.", fix: "Send the request without them, and keep the xgrammar that vLLM pins."}
  zh: {title: 结构化输出, cause: 带 response_format 或强制 tool_choice 的请求会用到它。, fix: 去掉这些字段再请求，并使用 vLLM 指定版本的 xgrammar。}
- id: penalties
  names: [penalties, penalty, bincount, bin_counts]
  signs: [step.penalties, mentions~_penalty]
  weight: 3
  triggers: [speculation, async-scheduling]
  en: {title: sampling penalties, cause: "A request's repetition, presence or frequency penalty reaches it, as does one in the model's generation_config.json.", fix: Send requests without penalties.}
  zh: {title: 采样惩罚项, cause: 请求或模型 generation_config.json 中的 repetition、presence、frequency penalty 会用到它。, fix: 请求中不要带惩罚项。}
- id: parsers
  outside_the_model: true
  triggers: [speculation]
  modules: [tool_parsers/, vllm/reasoning/, vllm/parser/]
  names: [tool_parser, tool_call, tool_calls, tool_choice, reasoning_parser, chat_template, harmony, tool_use, function_call, reasoning_content, tool_name]
  signs: [mentions~tool]
  weight: 2
  en: {title: "tool calls, reasoning and the chat template", cause: Each parser and template fits one family of models., fix: "Use the --tool-call-parser, --reasoning-parser and chat template that the model's tutorial names, or try the request without tools and streaming."}
  zh: {title: 工具调用、推理解析与对话模板, cause: 每种解析器和模板只适用于一类模型。, fix: 使用模型教程指定的 --tool-call-parser、--reasoning-parser 和对话模板，或去掉 tools 和流式输出再请求。}
- id: multimodal
  modules: [vllm/multimodal/, vllm/assets/]
  wrappers: [_vl.py, _vl_, _omni_, _ocr, siglip, whisper]
  names: [multimodal, mm_encoder, mm_embeddings, mm_hash, encoder_cache, vision, visual, vit, conv3d, conv2d, convolution, pixel_values, image_input, video_input, grid_thw, deepstack, mrope, audio, mm_features, mm_inputs, mm_items, mm_kwargs, mm_embeds, image_processor, image_token, video, image, images, max_pixels, patch_embed, mm_budget, mm_processor, merger, mm_projector, upsample, masked_scatter, pos_embed, resampler]
  signs: [step.images, mentions~_url, 'model~[-_.\d]VL|omni|OCR|vision|llava|internvl|minicpm.?[vo]|glm.?4[._]*\d?v|pixtral|audio|ASR']
  weight: 2
  triggers: [quantization, speculation, flashcomm, graphs]
  en: {title: "multimodal input (images, video, audio)", cause: "A request with an image, video or audio reaches it, as does the profile run.", fix: "Try a request with text only, and then smaller or fewer images. At start-up, use a release that lists this model for this chip."}
  zh: {title: 多模态输入（图像、视频、音频）, cause: 带图像、视频或音频的请求以及 profile run 会用到它。, fix: 先试纯文本请求，再试更小或更少的图像。若发生在启动时，请使用在本芯片上支持该模型的版本。}
- id: pooling
  names: [pooler, pooling, rerank, reranker, sequence_classification, encoder_only, cross_encoder, token_type_ids]
  weight: 1
  triggers: [graphs, prefix-caching, chunked-prefill]
  enabled: ["runner~pooling", "task~embed|score|classify|reward", "model~embed|rerank|bge|bert|gte-"]
  at_start: true
  en: {title: embedding and reranking (pooling), cause: Releases support these models later and less fully than those that generate., fix: "Check --runner (--task embed in older releases) and --hf-overrides against the model's tutorial. Try one NPU with --enforce-eager, or a newer release."}
  zh: {title: 向量与重排（pooling）, cause: 各版本对这类模型的支持比生成模型更晚、更不完整。, fix: 对照模型教程检查 --runner（旧版本为 --task embed）和 --hf-overrides。可尝试单卡加 --enforce-eager，或使用更新的版本。}
- id: hybrid
  modules: [/fla/, /mamba/, /kda/, ops/fla.py, sigmoid_gating.py, casual_conv1d.py]
  names: [mamba, gdn, kda, gated_delta, causal_conv1d, linear_attn, layer_norm_fwd, recompute_w_u, qkvzba, inverse_kernel, ssm_states, solve_tril, chunk_local_cumsum, chunk_fwd, l2norm_fwd, chunk_scaled_dot_kkt, conv_state, ssm_state]
  weight: 1
  triggers: [speculation, context-parallel, prefix-caching, graphs]
  en: {title: "a hybrid model's linear attention (GDN, Mamba)", cause: "Its state is kept for each request, and most of its faults need speculation, prefix caching or graphs.", fix: "Use a newer release, with its own triton-ascend and CANN, since these kernels are fixed often."}
  zh: {title: 混合模型的线性注意力（GDN、Mamba）, cause: 它为每个请求保存状态，多数故障与投机解码、前缀缓存或图模式有关。, fix: 这些算子修复频繁，请使用较新的版本及其配套的 triton-ascend 和 CANN。}
- id: sparse-attention
  names: [lightning_indexer, sfa, dsa, indexer, sparse_attn, sparse_flash_attention, compressor, compress_ratio, compress_epilog, topk_indices_buffer]
  weight: 1
  triggers: [speculation, context-parallel, flashcomm, graphs]
  en:
    title: "sparse attention and its indexer (DeepSeek-V3.2, DeepSeek-V4, GLM-5)"
    cause: "Its kernels are vllm-ascend's own, and take only the block size, the heads and the cache format of the model's tutorial."
    fix: "Use the newest image that the model's tutorial names, with its parallel sizes and --block-size, and try without enable_dsa_cp and the sparse C8 cache."
  zh:
    title: "稀疏注意力及其 indexer（DeepSeek-V3.2、DeepSeek-V4、GLM-5）"
    cause: "其算子是 vllm-ascend 的自定义算子，只支持模型教程中的 block size、head 数和 cache 格式。"
    fix: "使用模型教程指定的最新镜像及其并行规模和 --block-size，并尝试关闭 enable_dsa_cp 和稀疏 C8 cache。"
- id: fp8
  at_start: true
  enabled: ["quantization~fp[48]", "model~fp[48]"]
  names: [fp8, mxfp8, mxfp4, float8, e4m3fn]
  weight: 2
  en: {title: FP8 or MXFP weights, cause: "Only an A5 (Ascend 950) has kernels for them, and only for some models.", fix: "On other chips use W8A8 or bfloat16 weights, or a newer release that converts them."}
  zh: {title: FP8 或 MXFP 权重, cause: 只有 A5（Ascend 950）有相应算子，且只支持部分模型。, fix: 其他芯片请使用 W8A8 或 bfloat16 权重，或能自动转换的新版本。}
- id: quantization
  depends_on: model
  wrappers: [quantization/]
  names: [quantization, quant_config, quant_description, quant_type, modelslim, compressed_tensors, w8a8, w4a8, w4a16, w8a16, w4a4, awq, gptq, quant_matmul, dynamic_quant, weight_scale, weight_offset, deq_scale, quant, quantized, quant_method, qweight, antiquant, pertoken_scale, dequant, int4, bitsandbytes, gguf, input_scale, input_offset]
  weight: 1
  enabled: [quantization, "model~w\\d+a\\d|awq|gptq|int[48]|quant"]
  at_start: true
  en:
    title: quantized weights
    cause: The checkpoint's format and layer names must be ones that this release supports on this chip.
    fix: Use the weights that the model's tutorial names for your release. Give `--quantization ascend` only for ModelSlim weights (with quant_model_description.json), keep --dtype bfloat16 where the chip has it, and try unquantized weights to be sure.
  zh:
    title: 量化权重
    cause: 权重的格式和层名必须是当前版本在该芯片上支持的。
    fix: 使用模型教程为该版本指定的权重。只有 ModelSlim 权重（带 quant_model_description.json）才加 `--quantization ascend`；芯片支持时使用 --dtype bfloat16；可用非量化权重对照。
- id: device-numbers
  signs: [mentions~unmapped]
  weight: 1
  en: {title: device numbers that the container does not have, fix: "A container numbers its NPUs from 0, whichever /dev/davinciN are mapped. Unset ASCEND_RT_VISIBLE_DEVICES, or count it from 0."}
  zh: {title: 容器中不存在的设备号, fix: 无论映射的是哪些 /dev/davinciN，容器内的 NPU 都从 0 开始编号。请取消 ASCEND_RT_VISIBLE_DEVICES，或从 0 开始填写。}
- id: cuda-code
  modules: [backends/flash_attn.py, backends/triton_attn.py, backends/fa_utils.py, backends/mla/prefill/, platforms/cuda.py]
  names: [flash_attn_varlen_func, flashinfer, flashmla, cutlass, marlin, deep_gemm, nvcc, pynccl]
  outside_the_model: true
  weight: 2
  en:
    title: "the engine's code for CUDA"
    cause: "vllm-ascend replaces that code, so this vLLM has a path that this vllm-ascend does not cover, for this model or weight format."
    fix: "Install the vLLM that your vllm-ascend was made for, or upgrade both to a release that lists the model."
  zh:
    title: "引擎的 CUDA 代码"
    cause: "vllm-ascend 本应替换这段代码；对该模型或权重格式，当前 vLLM 有一条 vllm-ascend 尚未覆盖的路径。"
    fix: "安装与 vllm-ascend 配套的 vLLM，或把两者一并升级到支持该模型的版本。"
- id: chip-310p
  wrappers: [_310p/]
  names: [310p]
  signs: [chip~310P]
  triggers: [graphs, speculation, prefix-caching]
  en: {title: the 310P's limited support, cause: "A 310P has few operators, no bfloat16 and no Triton, and supports only some models.", fix: "Use the newest -310p image, `--dtype float16` and a model that its tutorial lists."}
  zh: {title: 310P 的有限支持, cause: 310P 的算子较少，不支持 bfloat16 和 Triton，只支持部分模型。, fix: 使用最新的 -310p 镜像、`--dtype float16` 以及其教程列出的模型。}
- id: moe
  wrappers: [fused_moe/]
  names: [moe, grouped_matmul, select_experts, experts, topk_ids, topk_weights, group_topk, router_logits, gmm]
  triggers: [fused-mc2, expert-parallel, eplb, quantization, flashcomm, graphs]
  en: {title: the MoE layers, cause: "Their routing and grouped products limit the number of experts, the sizes and the dtypes.", fix: "Use the parallel sizes and the weights of the model's tutorial. `ascend ops MODEL` lists the fallbacks of its operators."}
  zh: {title: MoE 层, cause: 其路由和分组矩阵乘对专家数、尺寸和数据类型有限制。, fix: 使用模型教程中的并行规模和权重。`ascend ops MODEL` 可列出其算子的回退实现。}
- id: sampling
  wrappers: [sample/]
  names: [top_k_top_p, exponential, multinomial, logprobs, gumbel, arg_max, random_sample, logits_processors]
  signs: [mentions~logprobs]
  triggers: [speculation, async-scheduling]
  en: {title: sampling, fix: "Try the request with temperature 0, and without top_k, top_p and logprobs."}
  zh: {title: 采样, fix: 把 temperature 设为 0，并去掉 top_k、top_p 和 logprobs 再请求。}
- id: token-lists
  names: [stop_token_ids, logit_bias, allowed_token_ids, bad_words, min_tokens]
  signs: ["mentions~token_ids|logit_bias|bad_words"]
  weight: 1
  triggers: [speculation]
  en: {title: "a request's own token ids (stop_token_ids, logit_bias)", cause: They index the logits on the device., fix: "Send the request without them, or only with ids below the model's vocab_size."}
  zh: {title: 请求自带的 token id（stop_token_ids、logit_bias）, cause: 它们会在设备上作为 logits 的索引。, fix: 去掉这些字段再请求，或只使用小于模型 vocab_size 的 id。}
- id: chunked-prefill
  needs_requests: true
  names: [chunked_prefill, chunked_context, compute_prefill_context]
  enabled: [enable-chunked-prefill]
  default: true
  weight: 1
  en: {title: chunked prefill}
  zh: {title: 分块 prefill}
- id: rotary
  names: [rotary, rope, cos_sin_cache]
  triggers: [long-context, speculation, graphs]
  en: {title: the rotary embedding, cause: "Its fused kernels take only some head sizes, often no partial rotary dimension, and no position beyond the table.", fix: "Keep --max-model-len within the model's, and a draft model's, own length. Otherwise use the native rotary embedding (`ascend ops` lists the fallback), or a release that supports this model."}
  zh: {title: 旋转位置编码（RoPE）, cause: 其融合算子只支持部分 head 维度，往往不支持部分旋转，位置也不能超出表长。, fix: 让 --max-model-len 不超过模型及草稿模型自身的长度。否则请改用原生实现（`ascend ops` 可列出回退），或支持该模型的版本。}
- id: attention
  wrappers: [attention/]
  names: [fused_infer_attention, paged_attention, flash_attention, reshape_and_cache, reshape_cache, scatter_pa_kv_cache, mla, attn_metadata, self_attention, incre_flash_attention, actual_seq_lengths, query_start_loc, slot_mapping, attn_mask, atten_mask, seq_lens, head_size, head_dim, kv_heads, sliding_window, attn_state, attention_mask]
  triggers: [kv-cache-dtype, speculation, context-parallel, flashcomm, graphs]
  en: {title: attention, cause: "Its kernels limit head sizes, heads on a rank, block sizes and batch sizes, and trust the lengths that they are given.", fix: "Use the newest release for this model, with the --tensor-parallel-size and --block-size of its tutorial."}
  zh: {title: attention, cause: 其算子对 head 维度、每卡 head 数、block size 和 batch 大小有限制，并依赖传入的序列长度。, fix: 使用支持该模型的最新版本，并采用其教程中的 --tensor-parallel-size 和 --block-size。}
- id: norms
  wrappers: [layernorm.py, activation.py]
  names: [rms_norm, rmsnorm, layer_norm, swiglu]
  triggers: [quantization, flashcomm, fusion-passes, graphs]
  en: {title: the norm and activation operators, cause: "Some are vllm-ascend's own kernels, which are built for one family of chips and one CANN.", fix: "Use the image for your chip. `ascend ops` lists the fallbacks for `ascend serve --fallback`."}
  zh: {title: 归一化与激活算子, cause: 其中一部分是 vllm-ascend 的自定义算子，只针对一个芯片系列和一个 CANN 版本构建。, fix: 使用对应芯片的镜像。`ascend ops` 可列出 `ascend serve --fallback` 的回退实现。}
- id: linear-layers
  wrappers: [layers/linear.py, ops/linear.py, ops/linear_op.py]
  names: [matmul, addmm, bmm]
  triggers: [quantization, nz-weights, flashcomm, graphs]
  en: {title: the matrix products, cause: They are the first operators to need CANN's kernels for this chip and dtype., fix: "Install the ops (kernels) package for this chip and this CANN, or use the image for this chip. On a 310P, use `--dtype float16`."}
  zh: {title: 矩阵乘, cause: 它们是最先用到本芯片、本数据类型的 CANN 算子的地方。, fix: 安装对应本芯片和当前 CANN 的 ops（kernels）包，或使用对应的镜像。310P 上请使用 `--dtype float16`。}
- id: kv-cache
  wrappers: [v1/core/, block_table.py, kv_cache_interface.py, kv_cache_coordinator.py, kv_cache_utils.py, kv_cache_manager.py]
  names: [kv_cache_tensors, kv_cache_spec, kv_cache_groups, page_size, block_table]
  triggers: [kv-cache-dtype, speculation, kv-transfer, prefix-caching, async-scheduling]
  en: {title: the scheduler and the layout of the KV cache, fix: Leave --block-size and --kv-cache-dtype at their defaults.}
  zh: {title: 调度器与 KV cache 布局, fix: 让 --block-size 和 --kv-cache-dtype 保持默认值。}
- id: triton
  modules: [triton/compiler/, triton/backends/, triton/runtime/]
  names: [triton, bishengir, mlir, fwd_kernel]
  triggers: [speculation, prefix-caching]
  en: {title: a Triton kernel, cause: "triton-ascend compiles each kernel at its first use, with CANN's compiler.", fix: "Install the triton-ascend and CANN of your release, without plain triton, and delete ~/.triton/cache."}
  zh: {title: Triton 算子, cause: triton-ascend 在首次使用时调用 CANN 的编译器编译算子。, fix: 安装与版本配套的 triton-ascend 和 CANN，不要安装原版 triton，并删除 ~/.triton/cache。}
- id: tensor-parallel
  names: [tensor_parallel, tp_size, tp_rank, vocab_parallel_embedding, shard_size, shard_offset]
  enabled: [tensor-parallel-size>1]
  signs: ["writers~_TP\\d|VllmWorker|Ray\\w*Worker|rank[1-9]"]
  triggers: [quantization, flashcomm]
  en: {title: tensor parallelism, cause: "It splits heads, experts and weights among the ranks, which only some sizes allow.", fix: "Try --tensor-parallel-size 1 if the model fits, or else the size of the model's tutorial."}
  zh: {title: 张量并行, cause: 它把 head、专家和权重切分到各 rank，只有部分规模可行。, fix: 若单卡放得下，请尝试 --tensor-parallel-size 1，否则使用模型教程中的规模。}
- id: kv-cache-dtype
  names: [kv_cache_dtype, cache_dtype, c8, fa_quant, kv_quant]
  enabled: ["kv-cache-dtype~8|4"]
  weight: 4
  en: {title: a quantized KV cache, cause: "The attention kernels of most chips and releases take the cache only in the model's own dtype.", fix: "Remove --kv-cache-dtype, or use weights without a quantized cache (C8)."}
  zh: {title: 量化的 KV cache, cause: 多数芯片和版本的 attention 算子只接受与模型相同类型的 cache。, fix: 去掉 --kv-cache-dtype，或使用不带 cache 量化（C8）的权重。}
- id: long-context
  names: [max_position_embeddings, rope_scaling, yarn, dual_chunk]
  enabled: [VLLM_ALLOW_LONG_MAX_MODEL_LEN, rope-scaling, hf-overrides~rope]
  weight: 2
  triggers: [speculation]
  en: {title: a context longer than the rotary table, cause: "The table has the length of the model's config.json, or of a draft model's.", fix: "Keep --max-model-len within that length, without VLLM_ALLOW_LONG_MAX_MODEL_LEN, and check any rope scaling against the model's card."}
  zh: {title: 超出旋转位置表的上下文, cause: 该表的长度取自模型或草稿模型的 config.json。, fix: 让 --max-model-len 不超过该长度，不要设置 VLLM_ALLOW_LONG_MAX_MODEL_LEN，并对照模型说明检查 rope scaling。}
- id: encoder-decoder
  names: [encoder_decoder, cross_attention, cross_attn, whisper, mllama]
  enabled: ["model~whisper|bart|mllama|florence"]
  weight: 3
  en: {title: an encoder-decoder model, cause: "Cross-attention came in vllm-ascend 0.13, for Whisper.", fix: "Use a newer release whose support matrix lists the model, or a decoder-only model."}
  zh: {title: encoder-decoder 模型, cause: vllm-ascend 自 0.13 起才为 Whisper 支持 cross-attention。, fix: 改用支持矩阵中列有该模型的较新版本，或使用仅含 decoder 的模型。}
- id: collectives
  depends_on: host
  wrappers: [npu_communicator.py, base_device_communicator.py, distributed/parallel_state.py]
  names: [hccl, hcom, gloo, all_reduce, allreduce, all_gather, allgather, reduce_scatter, init_process_group, tcp_store]
  triggers: [aiv, data-parallel]
  en: {title: communication between ranks, cause: A collective also fails when another rank has died or is late., fix: "Look for an earlier error in the other ranks' logs. Check HCCL_IF_IP, HCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME, and the links with hccn_tool. A run on one NPU rules it out."}
  zh: {title: rank 之间的通信, cause: 其他 rank 退出或迟到时，集合通信也会失败。, fix: 在其他 rank 的日志中查找更早的错误。检查 HCCL_IF_IP、HCCL_SOCKET_IFNAME 和 GLOO_SOCKET_IFNAME，并用 hccn_tool 检查链路。单卡运行可排除它。}
- id: api-server
  outside_the_model: true
  wrappers: [/serving, entrypoints/chat_utils.py, entrypoints/anthropic/, vllm/renderers/, /protocol.py, openai/responses/]
  en: {title: the API server's handling of a request, cause: "It depends on the request's route and fields, and on the tool and reasoning parsers, but not on the NPU.", fix: "Send a plain chat request, and add tools, streaming, logprobs and the other fields back one at a time. Use the parsers of the model's tutorial, or a newer vLLM with its vllm-ascend."}
  zh: {title: API 服务对请求的处理, cause: 它取决于请求的路径和字段以及工具、推理解析器，与 NPU 无关。, fix: 先发送最简单的对话请求，再逐个加回 tools、流式输出、logprobs 等字段。使用模型教程指定的解析器，或更新 vLLM 及配套的 vllm-ascend。}
- id: metrics
  outside_the_model: true
  modules: [v1/metrics/]
  triggers: [kv-pool, kv-transfer]
  en:
    title: "the engine's statistics"
    cause: "Speculation and KV connectors add counts of their own, which may not add up."
    fix: "Run with --disable-log-stats, or use a newer release."
  zh:
    title: "引擎的统计指标"
    cause: "投机解码和 KV connector 会加入各自的计数，可能对不上。"
    fix: "加上 --disable-log-stats 运行，或使用更新的版本。"
- id: proxy
  outside_the_model: true
  depends_on: host
  modules: [proxy_server_example.py]
  weight: 2
  en:
    title: "the proxy in front of prefill and decode"
    cause: "It fails when an instance is down or refuses a request, or when it is not the script for this connector."
    fix: "Read the instances' logs, check the hosts and ports given to it and no_proxy, and use the proxy script of your release."
  zh:
    title: "prefill 和 decode 前端的代理"
    cause: "实例退出、拒绝请求，或代理脚本与 connector 不配套时，它就会出错。"
    fix: "查看各实例的日志，检查传给代理的主机、端口和 no_proxy，并使用所用版本自带的代理脚本。"
- id: benchmark-client
  outside_the_model: true
  modules: [vllm/benchmarks/]
  wrappers: [benchmark_]
  en: {title: the benchmark's client, cause: It runs apart from the server., fix: "Use `vllm bench` of the installed vLLM. Check its data set and tokenizer, and that the URL and the model's name are the server's."}
  zh: {title: 压测客户端, cause: 它独立于服务端运行。, fix: 使用已安装 vLLM 自带的 `vllm bench`。检查数据集和分词器，并确认 URL 和模型名与服务端一致。}
- id: profiler
  outside_the_model: true
  names: [profiler, start_profile, stop_profile]
  weight: 1
  en: {title: the profiler, fix: "Turn it on as your release's guide says (--profiler-config, or VLLM_TORCH_PROFILER_DIR in older ones), with a writable folder, or run without it."}
  zh: {title: 性能采集（profiler）, fix: 按当前版本的指南开启（--profiler-config，旧版本为 VLLM_TORCH_PROFILER_DIR）并指定可写目录，或不开启它。}
- id: tokenizer
  outside_the_model: true
  depends_on: model
  modules: [tokenizers/]
  names: [tokenizer, detokenizer]
  en: {title: the tokenizer, fix: "Check that the model's folder has its tokenizer files whole, and that transformers has the version which the model and vLLM need."}
  zh: {title: 分词器, fix: 确认模型目录中的分词器文件完整，且 transformers 版本满足模型和 vLLM 的要求。}
- id: loading
  depends_on: model
  wrappers: [model_loader/]
  names: [load_weights, weight_loader, safetensors, netloader, rfork]
  triggers: [quantization, tensor-parallel]
  en: {title: loading the weights, cause: "The checkpoint's names and shapes must fit the model's code, its config.json and the parallel sizes.", fix: "Check that the download is whole, and that your release supports this model and format."}
  zh: {title: 权重加载, cause: 权重的名称和形状必须与模型代码、config.json 及并行规模一致。, fix: 确认权重下载完整，且当前版本支持该模型和格式。}
- id: model-code
  wrappers: [model_executor/models/, vllm_ascend/models/, vllm/models/, patch_qwen, patch_deepseek, patch_kimi, patch_minimax, patch_step, qwen2_decoder.py]
  triggers: [multimodal, pooling, quantization, speculation, flashcomm, pipeline-parallel, graphs]
  en: {title: this release's code for the model, cause: "Each release adapts only some models, and the first releases to have one often have bugs in its file.", fix: "Use a newer release or image that supports the model, with the transformers and the launch of its tutorial."}
  zh: {title: 当前版本中该模型的代码, cause: 每个版本只适配了部分模型，且最早支持某个模型的几个版本常有缺陷。, fix: 使用支持该模型的较新版本或镜像，并采用其教程中的 transformers 和启动命令。}
