# For each signature, error texts as the stack words them. Composed for these tests.
libatb-missing: ["OSError: libatb.so: cannot open shared object file: No such file or directory"]
cann-not-sourced:
- "ImportError: libhccl.so: cannot open shared object file: No such file or directory\nRuntimeError: Failed to infer device type"
- "RuntimeError: Failed to infer device type\nImportError: libascendcl.so: cannot open shared object file"
driver-library-missing: ["npu-smi: error while loading shared libraries: libdrvdsmi_host.so: cannot open shared object file"]
torch-npu-import-failed: ["RuntimeError: Failed to load the backend extension: torch_npu. You can disable extension auto-loading"]
no-platform: ["RuntimeError: Failed to infer device type, please set the environment variable `VLLM_LOGGING_LEVEL=DEBUG`"]
mooncake-library-missing:
- "ImportError: ascend_transport.so: cannot open shared object file: No such file or directory"
- "ImportError: libtransfer_engine.so: cannot open shared object file\nImportError: Please install mooncake by following the instructions"
plugin-kernels-missing: ["WARNING 06-07 01:02:03 [camem.py:63] Failed to import vllm_ascend_C:libvllm_ascend_kernels.so: cannot open shared object file"]
atb-symbol-mismatch: ["ImportError: /x/torch_npu/lib/libtorch_npu.so: undefined symbol: _ZN3atb15CreateOperationINS_5infer\nRuntimeError: Failed to load the backend extension: torch_npu."]
torch-npu-lacks-operator: ["AttributeError: module 'torch_npu' has no attribute '_npu_rotary_embedding'"]
torch-pin-conflict:
- "ERROR: pip's dependency resolver does not currently take into account all the packages that are installed.\nvllm 0.11.0 requires torch==2.8.0, but you have torch 2.7.1 which is incompatible."
- "ERROR: Cannot install vllm-ascend==0.11.0 and vllm==0.11.0 because these package versions have conflicting dependencies.\n\nThe conflict is caused by:\n    vllm 0.11.0 depends on torch==2.8.0\n    vllm-ascend 0.11.0 depends on torch==2.7.1"
wheel-not-on-pypi:
- "ERROR: No matching distribution found for torch-npu==2.5.1.post1.dev20250619"
- "ERROR: Could not find a version that satisfies the requirement triton-ascend==3.2.1 (from vllm-ascend)"
vllm-version-mismatch: ["TypeError: rejection_sample() got an unexpected keyword argument 'synthetic_mode'"]
vllm-call-drift: ["TypeError: NPUPlatform.get_attn_backend_cls() got an unexpected keyword argument 'num_heads'"]
vllm-import-drift: ["ImportError: cannot import name 'cdiv' from 'vllm.utils' (/x/vllm/utils/__init__.py)"]
vllm-version-unreadable: ["packaging.version.InvalidVersion: Invalid version: 'dev'"]
vllm-shadowed:
- "ImportError: cannot import name 'LLM' from 'vllm' (unknown location)"
- "ModuleNotFoundError: No module named 'vllm.entrypoints.cli'"
numpy-2: ["RuntimeError: AclSetCompileopt(aclCompileOpt::ACL_PRECISION_MODE, precision_mode), error code is 500001\nEC0010: Failed to import Python module [AttributeError: `np.float_` was removed in the NumPy 2.0 release.]"]
numpy-2-compiler: ["[pip3] numpy==2.2.6\nRuntimeError: AclSetCompileopt(x), error code is 500001"]
platform-init-failed: ["numpy==2.2.6\nRuntimeError: AclSetCompileopt(x), error code is 500001\n  init runtime platform info failed, SocVersion = Ascend910B2"]
compiler-init-failed: ["numpy==1.26.4\nRuntimeError: AclSetCompileopt(x), error code is 500001"]
wheel-for-another-family: ["AssertionError: Current device type: AscendDeviceType.A3 does not match the installed version's device type: AscendDeviceType.A2"]
kernels-for-another-soc: ["[ERROR] the socversion Ascend910B1 of bin package does not match the current device socverison Ascend310P1."]
unsupported-soc: ["EZ9903: [PID: 5] 2025-01-01-01:01:01.001.001 support for Ascend310B is not implemented"]
custom-operator-missing: ["RuntimeError: aclnnLightningIndexer or aclnnLightningIndexerGetWorkspaceSize not in libopapi.so, or libopapi.sonot found."]
stale-extension: ["AttributeError: '_OpNamespace' '_C_ascend' object has no attribute 'npu_gemma_rms_norm'"]
triton-on-310p: ["bishengir-compile: for the --target option: Cannot find option named 'Ascend310P1'!"]
triton-target-unknown: ["bishengir-compile: for the --target option: Cannot find option named 'Ascend910_9363'!"]
triton-overwritten: ["RuntimeError: 0 active drivers ([]). There should only be one."]
triton-half-removed: ["AttributeError: module 'triton' has no attribute 'language'\nRuntimeError: Failed to load the backend extension: torch_npu."]
triton-inactive:
- "    kernel[grid](\nTypeError: 'function' object is not subscriptable"
- "AttributeError: module 'triton' has no attribute 'next_power_of_2'"
- "AttributeError: '_OpNamespace' 'vllm' object has no attribute 'qkv_rmsnorm_rope'"
triton-launcher-crash: ["g++: internal compiler error: Segmentation fault signal terminated program cc1plus"]
triton-grid-too-large: ["RuntimeError: error code is 107000\nInvalid_Argument(EE1003): KernelLaunch failed because value 98304 for parameter coreDim is invalid. Expected value: less than or equal to 65535."]
device-busy:
- "dcmi model initialized failed, because the device is used. ret is -8020"
- "Warning: Can't get ascend_hal device count\nEL0005: [PID: 9] 2025-01-01-01:01:01.001.001 The resources are busy.\nAssertionError: local_world_size (2) must be less than or equal to the number of visible devices (0)."
- "RuntimeError: NPU function error: aclInit, error code is 507899"
driver-unreachable: ["dcmi module initialize failed. ret is -8005"]
no-context: ["RuntimeError: aclInit, error code is 507008\nEE1001: rtGetDevMsg execute failed, reason=[context pointer null]", "RuntimeError: NPU function error: aclrtSynchronizeStream, error code is 107002\nEE1001: [PID: 9] 2025-01-01-01:01:01.001.001 The argument is invalid.Reason: rtGetDevMsg execute failed, reason=[context pointer null]"]
device-open-failed: ["[ERROR] TDT(9,python):2025-01-01-01:01:01.001.001 TsdOpen failed. devId=0\n[ERROR] ASCENDCL(9,python): open device 0 failed, runtime result = 507033."]
invalid-device: ["EE1001: [PID: 1] Set device failed, valid device range is [0, 2)", "RuntimeError: NPU function error: c10_npu::SetDevice(device), error code is 107001"]
too-few-devices: ["AssertionError: local_world_size (16) must be less than or equal to the number of visible devices (8)."]
forked-process: ["RuntimeError: Cannot re-initialize NPU in forked subprocess. To use NPU with multiprocessing, you must use the 'spawn' start method"]
http-port-in-use: ["OSError: [Errno 98] Address already in use"]
npu-oom: ["torch.OutOfMemoryError: NPU out of memory. Tried to allocate 32.00 GiB (NPU 0; 21.02 GiB total capacity)\n[ERROR] 2025-01-01-01:01:01 (PID:9, Device:0, RankID:-1) ERR00006 PTA memory error"]
workspace-oom: ["RuntimeError: NPU out of memory. NPUWorkspaceAllocator tried to allocate 1.13 GiB(NPU 3; 60.96 GiB total capacity)\n[ERROR] ERR00006 PTA memory error"]
hccl-buffer-oom: ["call aclnnMoeDistributeDispatchV2 failed, error code is 207001\nNnopbase fails to invoke the HcclAllocComResourceByTiling function"]
host-pinned-oom: ["RuntimeError: NPU function error: aclrtMallocHostWithCfg, error code is 207001\nResource_Error_Insufficient_Host_Memory(EL0018): Failed to allocate host memory"]
allocation-failed: ["RuntimeError: NPU function error: aclrtMalloc, error code is 207001"]
shared-memory-full: ["Fatal Python error: Bus error"]
no-room-for-kv-cache: ["INFO 05-20 08:13:10 [worker.py:565] Available KV cache memory: -3.10 GiB"]
kv-cache-too-small: ["ValueError: To serve at least one request with the model's max seq len (262144), (24.0 GiB KV cache is needed, which is larger than the available KV cache memory (9.1 GiB)."]
memory-in-use: ["ValueError: Free memory on device (12.1/60.96 GiB) on startup is less than desired GPU memory utilization (0.9, 54.86 GiB)."]
bfloat16-unsupported: ["call aclnnAddRmsNorm failed, error code is 161002\nEZ1001: [PID: 9] 2025-01-01-01:01:01.001.001 Io input dtype or format is not supported, get io input info is x(DT_BFLOAT16, ND) gamma(DT_BFLOAT16, ND)"]
fp16-with-w8a8: ["call aclnnQuantMatmulV5 failed, error code is 161002\nAclNN_Parameter_Error(EZ1001): Tensor scale not implemented for DT_FLOAT16"]
fp8-unsupported: ["  Value error, fp8 quantization is currently not supported in npu."]
fp8-cast-failed: ["    weight = weight.to(torch.float8_e4m3fn)\nRuntimeError: NPU function error: call aclnnInplaceCopy failed, error code is 561103"]
copy-failed: ["RuntimeError: NPU function error: call aclnnInplaceCopy failed, error code is 561103"]
dtype-unsupported: ["call aclnnSort failed, error code is 161002\nEZ1001: [PID: 9] 2025-01-01-01:01:01.001.001 self not implemented for DT_DOUBLE"]
quantization-unknown: ["vllm serve: error: argument --quantization/-q: invalid choice: 'ascend' (choose from 'awq')"]
matmul-shape-limit: ["RuntimeError: call aclnnQuantMatmulV5 failed, error code is 161002"]
kernel-config-missing: ["call aclnnInplaceZero failed, error code is 561103\nEZ9999: Inner Error!\nEZ9999: [PID: 9] 2025-01-01-01:01:01.001.001 Parse dynamic kernel config fail.\n  ADD_TO_LAUNCHER_LIST_AICORE failed."]
operator-has-no-binary: ["call aclnnApplyTopKTopP failed, error code is 561000\n  Cannot find bin of op ApplyTopKTopPWithSorted, integral key 0/1/|float16"]
atb-setup-failed: ["RuntimeError: The Inner error is reported as above. The current working operator name is PagedAttentionOperation.\n[E227 10:31:12.038515350 compiler_depend.ts:444] PagedAttentionOperation setup failed!"]
attention-padding: ["call aclnnFusedInferAttentionScoreV3 failed, error code is 561002\nE89999: the size of actualSeqLengthsKv is not equal to the batchSize"]
mla-head-ratio: ["EZ9999: numHeads / numKvHeads = 4, MLA only support {32, 64, 128}."]
mtp-conv1d: ["EZ9999: [PID: 9] 2026-01-01-01:01:01.001.001 numAcceptedTokens[0]=4 exceeds varlen segment length=3"]
xgrammar-mismatch: ["TypeError: apply_token_bitmask_inplace_cpu(): incompatible function arguments. The following argument types are supported:"]
out-of-streams: ["Insufficient_Stream_Resources(EL0009): The stream resources are insufficient."]
out-of-streams-old-driver: ["RuntimeError: AclmdlRICaptureBegin, error code is 207005\n[Error]: Failed to apply for memory.\n  Alloc sq cq fail, stream_id=1984, retCode=0x7020023.\n  rtStreamBeginCapture execute failed, reason=[resource alloc fail]"]
resource-exhausted: ["RuntimeError: AclmdlRICaptureBegin, error code is 207005"]
sync-during-capture: ["RuntimeError: ACL stream synchronize failed, error code:507014\nEE9999: Not allow to synchronize captured-stream, stream_id=7."]
copy-during-capture: ["RuntimeError: NPU function error: aclrtMemcpy, error code is 107030"]
unjoined-stream: ["RuntimeError: capture_end:NPUGraph.cpp:260 NPU function error: AclmdlRICaptureEnd, error code is 107025"]
blocking-with-graph: ["  Value error, ACL graph is incompatible with ASCEND_LAUNCH_BLOCKING=1. Please unset ASCEND_LAUNCH_BLOCKING"]
task-queue-with-graph: ["RuntimeError: Do not support TASK_QUEUE_ENABLE = 2 during NPU graph capture, please export TASK_QUEUE_ENABLE=1/0."]
aclop-during-capture: ["RuntimeError: Cannot run aclop operators during NPU graph capture. Current working aclop is Nonzero."]
hccl-buffer-too-small: ["call aclnnMoeDistributeDispatchV2 failed, error code is 561002\nEZ9999: HCCL_BUFFSIZE is too SMALL, maxBs = 256, NEEDED_HCCL_BUFFSIZE((maxBs * h) * 2) = 609MB, HCCL_BUFFSIZE=200MB.", "EZ1008: Failed to execute tiling function.\nHCCL_BUFFSIZE_EP is too SMALL, NEEDED_HCCL_BUFFSIZE_HIERARCHY(h * 2) = 600MB"]
hccp-stale: ["HCCL function error: hcclCommInitRootInfoConfig(x), error code is 7\nEJ0001: [PID: 9] 2025-01-01-01:01:01.001.001 Failed to initialize the HCCP process."]
hccl-port-in-use: ["Communication_Error_Bind_IP_Port(EI0019): Failed to enable listening for the NPU network adapter socket."]
hccl-link-down: ["[ERROR] HCCL(9,python): Failed to bind the IP port 16666\nEJ0002: [PID: 9] 2025-01-01-01:01:01.001.001 The network port is down."]
hccl-connect-timeout: ["HCCL function error: HcclAllreduce, error code is 9\nEI0006: Getting socket times out.\n  Transport init error. Reason: [Create][DestLink]"]
hccl-notify-timeout: ["RuntimeError: error code is 107020\nEI0002: The wait execution of the Notify register times out.", "RuntimeError: ACL stream synchronize failed, error code:507048\nEI0002: The wait execution of the Notify register times out. stuck notify num:3"]
hccl-resource-failed: ["Allocation_Failure(EI0007): Failed to allocate resource[qp] with info"]
hccl-transport-failed: ["EI0009: [PID: 9] 2025-01-01-01:01:01.001.001 Transport init error. Reason: [Create][DestLink]"]
graph-execution-failed: ["there is an aivec error exception, core id is 3\nrtStreamSynchronize:ErrCode=507011, desc=[the model stream execute failed]"]
aicore-timeout: ["Aicore kernel execute failed, fault kernel_name=MatMul_1, errno[507014]"]
aicore-exception: ["synchronize stream failed, retCode is 507015", "Kernel task happen error, retCode=0x26, [aicore exception]."]
aicpu-exception: ["RuntimeError: ACL stream synchronize failed, error code:507018"]
vector-core-timeout: ["[WARNING] HCCL(9,python): multi groups include aiv alg, may cause execution stuck\nsynchronize failed, ret = 507034"]
concurrent-aiv: ["[WARNING] HCCL(9,python): multi groups include aiv alg, may cause execution stuck"]
vector-core-exception: ["EZ9903: [PID: 9] 2025-01-01-01:01:01.001.001 rtKernelLaunchWithHandleV2 failed: 507035"]
index-out-of-range: ["error code is 507035\nerrorStr: timeout or trap error.\n[ASSERT] gather_v3_base.h:137: Assertion `(0 <= val && val < this->gxSize_)' Index 151936 out of range[0 151936)!"]
device-memory-fault: ["RuntimeError: NPU function error: HBM MULTI BIT ECC ERROR, error code is 507054"]
kernel-address-out-of-range: ["errorStr: The DDR address of the MTE instruction is out of range."]
stream-sync-timeout: ["EE1002: [PID: 9] 2025-01-01-01:01:01.001.001 Stream synchronize timeout."]
suspect-remote-error: ["errorStr: The DDR address of the MTE instruction is out of range.\nRuntimeError: NPU function error: SUSPECT REMOTE ERROR, error code is 507057"]
task-timeout: ["RuntimeError: npuSynchronizeDevice: NPU function error: AclrtSynchronizeDeviceWithTimeout, error code is 107020"]
silent-hang: ["TimeoutError: RPC call to sample_tokens timed out."]
worker-not-answering: ["No available shared memory broadcast block found in 60 seconds.\nNo available shared memory broadcast block found in 60 seconds.\nNo available shared memory broadcast block found in 60 seconds."]
operator-failed: ["RuntimeError: call aclnnCat failed, error code is 161002\nEZ1001: [PID: 9] 2025-01-01-01:01:01.001.001 dim 1 of tensor 2 differs"]
cann-message: ["EK0001: [PID: 9] 2025-01-01-01:01:01.001.001 Value [x] for argument [y] is invalid."]
asynchronous-error: ["RuntimeError: The Inner error is reported as above. The current working operator name is aclnnDiv."]
draft-penalties:
- |
  Traceback (most recent call last):
    File "/x/vllm_ascend/sample/rejection_sampler.py", line 65, in apply_penalties
      return Sampler.apply_penalties(logits, sampling_metadata, output_token_ids)
    File "/x/vllm/_custom_ops.py", line 370, in apply_repetition_penalties_torch
      penalties = torch.where(prompt_mask | output_mask, repetition_penalties, 1.0)
  RuntimeError: The size of tensor a (3) must match the size of tensor b (2) at non-singleton dimension 0
cpu-torch-missing:
- "  `-> Because torch-npu==2.9.0 depends on torch==2.9.0+cpu and there is no version of torch==2.9.0+cpu, we can conclude that"
- "ERROR: No matching distribution found for torch==2.8.0+cpu"
- "ERROR: Cannot install torch-npu==2.7.1 and torch>=2.7.1 because these package versions have conflicting dependencies."
download-failed:
- "pip._vendor.urllib3.exceptions.ReadTimeoutError: HTTPSConnectionPool(host='index.example', port=443): Read timed out."
- "fatal: unable to access 'https://git.example/catlass.git/': Could not resolve host: git.example"
index-unreachable: ["WARNING: Retrying (Retry(total=0)) after connection broken by 'NewConnectionError(Name or service not known)': /simple/cmake/\nERROR: No matching distribution found for cmake>=3.26"]
python-or-platform-unsupported: ["ERROR: Package 'vllm-ascend' requires a different Python: 3.9.9 not in '>=3.10'"]
soc-version-not-set:
- "RuntimeError: Could not determine chip type automatically via 'npu-smi'."
- "AssertionError: Undefined soc_version: ascend910. Please file an issue to vllm-ascend."
npu-smi-missing: ["FileNotFoundError: [Errno 2] No such file or directory: 'npu-smi'"]
build-needs-other-torch: ["CMake Error at CMakeLists.txt:26 (message):\n  Expected PyTorch version 2.8.0, but found 2.9.0"]
build-lacks-cann:
- "CMake Error at CMakeLists.txt:45 (message):\n  ascendc_kernel_cmake does not exist, please check whether the cann package is installed."
- "/src/csrc/utils.h:3:10: fatal error: acl/acl.h: No such file or directory"
submodule-missing: ["op.cpp:12:10: fatal error: 'catlass/catlass.hpp' file not found"]
build-tool-missing:
- "CMake Error at CMakeLists.txt:2 (project):\n  No CMAKE_CXX_COMPILER could be found."
- "/tmp/x/npu_utils.cpp:1:10: fatal error: Python.h: No such file or directory"
compiler-too-old: ["C++17.h:16:2: error: #error \"You're trying to build PyTorch with a too old version of GCC. We need GCC 9 or later.\""]
compiler-killed: ["g++: internal compiler error: Killed (program cc1plus)"]
vllm-built-for-another-device: ["AssertionError: CUDA_HOME is not set"]
build-folder-stale: ["CMake Error: The current CMakeCache.txt directory /b/CMakeCache.txt is different than the directory /a where CMakeCache.txt was created."]
version-not-in-git: ["LookupError: setuptools-scm was unable to detect version for /src/vllm-ascend."]
package-not-found: ["ERROR: No matching distribution found for vllm-ascend==0.11.0rc9"]
dependency-conflict: ["ERROR: Cannot install vllm and numpy<2 because these package versions have conflicting dependencies."]
torch-companion-mismatch: ["RuntimeError: operator torchvision::nms does not exist"]
transformers-too-new: ["ValueError: 'aimv2' is already used by a Transformers config, pick another name."]
numpy-binary-mismatch: ["ValueError: numpy.dtype size changed, may indicate binary incompatibility."]
cann-python-package-missing: ["RuntimeError: AclSetCompileopt(x), error code is 500001\nEC0010: Failed to import Python module [ModuleNotFoundError: No module named 'decorator'.]."]
system-library-too-old: ["ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by /x/vllm_ascend_C.so)"]
static-tls-full: ["ImportError: /x/libgomp-d22c30c5.so.1.0.0: cannot allocate memory in static TLS block"]
opencv-needs-display: ["ImportError: libGL.so.1: cannot open shared object file: No such file or directory"]
image-unusable: ["exec /bin/bash: exec format error"]
container-device-missing: ["docker: Error response from daemon: error gathering device information while adding custom device \"/dev/davinci7\": no such file or directory."]
model-type-unknown: ["  Value error, The checkpoint you are trying to load has model type `glm9` but Transformers does not recognize this architecture."]
architecture-unsupported: ["  Value error, Model architectures ['NewForCausalLM'] are not supported for now. Supported architectures: dict_keys(['A'])"]
model-code-not-trusted: ["ValueError: The repository /m contains custom code which must be executed to correctly load the model."]
model-config-unusable: ["ValueError: Unrecognized model in /m. Should have a `model_type` key in its config.json"]
tokenizer-unusable:
- "ValueError: Tokenizer class TokenizersBackend does not exist or is not currently imported."
- "OSError: Can't load image processor for '/m'."
vocabulary-not-downloaded: ["openai_harmony.HarmonyError: error downloading or loading vocab file: failed to download or load vocab"]
quantization-unsupported: ["  Value error, gptq quantization is currently not supported in npu."]
quantization-flag-differs: ["  Value error, Quantization method specified in the model config (fp8) does not match the quantization method specified in the `quantization` argument (ascend)."]
quantization-description-missing: ["ValueError: Cannot find the config file for ascend"]
quantization-scheme-unsupported:
- "NotImplementedError: Currently, vLLM Ascend doesn't support W4A16 for linear."
- "NotImplementedError: No compressed-tensors compatible scheme was found."
not-on-310p: ["ValueError: MLAAttention is not supported for 310P."]
dtype-refused: ["  Value error, The model type 'gemma3' does not support float16. Reason: Numerical instability."]
cache-layout-unsupported: ["NotImplementedError: The page size of the layer is not divisible by the maximum page size. Cannot unify by adjusting block_size."]
length-above-model: ["  Value error, User-specified max_model_len (131072) is greater than the derived max_model_len (max_position_embeddings=40960)"]
batch-budget-too-small: ["AssertionError: In Mamba cache align mode, block_size (2048) must be <= max_num_batched_tokens (1024)."]
flashcomm-refused: ["AssertionError: Flash Comm v1 requires enable_expert_parallel=True for MoE models."]
capture-sizes-refused: ["AssertionError: cudagraph_capture_sizes [1, 2] does not containvalues that are multiples of tp_size 8"]
option-needs-disaggregation: ["ValueError: recompute_scheduler_enable can only be enabled on PD-disaggregated D nodes (kv_role='kv_consumer')."]
model-has-no-experts: ["  Value error, Number of experts in the model must be greater than 0 when expert parallelism is enabled."]
eplb-refused: ["NotImplementedError: EPLB is not supported."]
speculation-refused:
- "NotImplementedError: Unsupported speculative method: 'mtp'"
- "AssertionError: decode_threshold exceeded npu_fused_infer_attention_score TND layout's limit of 16, got 17"
pipeline-unsupported: ["NotImplementedError: Pipeline parallelism is not supported for this model. Supported models implement the `SupportsPP` interface."]
v0-engine-removed: ["NotImplementedError: vLLM Ascend does not support V0 engine."]
parser-refused:
- "KeyError: 'invalid tool call parser: glm99 (chose from { hermes })'"
- "vllm serve: error: argument --reasoning-parser: invalid choice: 'odd' (choose from 'qwen3')"
- "KeyError: \"Reasoning parser 'odd' not found. Available parsers: qwen3\""
main-not-guarded: ["RuntimeError: An attempt has been made to start a new process before the current process has finished its bootstrapping phase."]
memory-changed-while-profiling: ["AssertionError: Error in memory profiling. Initial free memory 20.1 GiB, current free memory 55.3 GiB."]
sleep-with-expandable-segments: ["AssertionError: Expandable segments are not compatible with memory pool."]
host-memory-exhausted: ["ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."]
triton-buffer-overflow: ["error: ub overflow, requires 3072256 bits while 1572864 bits available!"]
attention-lengths-differ: ["call aclnnFusedInferAttentionScoreV3 failed, error code is 561002\nE89999: When layout is TND, queryT(8) must be equal to the last element of actualSequenceLengthQ(5)"]
attention-shape-unsupported: ["call aclnnFusedInferAttentionScoreV3 failed, error code is 561002\nEZ9999: headDim 512 is not supported"]
conv1d-tiling-failed: ["call aclnnCausalConv1d failed, error code is 561002\nEZ9999: CausalConv1d do tiling failed, ret is -1."]
moe-dispatch-limit: ["call aclnnMoeDistributeDispatchV2 failed, error code is 561002\nEZ9999: xDim0(BS) is invalid. Should be between [1, 512], but got xDim0=1024.\nMoeDistributeDispatchV2 do tiling failed, ret is -1."]
operator-not-on-this-chip: ["call aclnnSwiGlu failed, error code is 361001\nEZ9999: Get regInfo failed, The binary_info_config.json of socVersion [ascend310p] does not support opType [SwiGlu]."]
matmul-sizes-differ: ["call aclnnMatmul failed, error code is 161002\nEZ1001: The k-axis of the two inputs are different [8,4096], [2048,512]"]
tiling-failed: ["call aclnnGroupedMatmulV5 failed, error code is 561002\nEZ9999: GroupedMatmul do tiling failed, ret is -1."]
atb-operator-failed: ["RuntimeError: The Inner error is reported as above. The current working operator name is RopeOperation."]
triton-launch-failed: ["RuntimeError: The Inner error is reported as above. The current working operator name is l2norm_fwd_kernel."]
batch-above-compiled-range: ["AssertionError: Shape: 4100 out of considered ranges: [(1, 4096)]"]
mc2-links-failed: ["RuntimeError: HcclAllocComResourceByTiling returned 9"]
hccl-unsupported: ["ERR02200 DIST call hccl api failed.\nrtStreamSetMode failed, runtime result = 207000."]
operator-does-not-compile: ["E40021: [PID: 1] Failed to compile Op [Foo]."]
hccl-tls-differs: ["Config_Error(EI0016): Value false for config \"tls\" is invalid. Expected value: All ranks are consistent."]
hccl-variable-invalid: ["EI0001: [PID: 9] 2026-01-01-01:01:01.001.001 Environment variable [HCCL_IF_IP] is invalid. Reason: it should be \"ip[%ifname]\"."]
hccl-ranks-invalid: ["Ranktable_Check_Failed(EI0014): The ranktable information check failed, Reason:[device ip is repeated]."]
hccl-ranks-disagree: ["EI0005: [PID: 9] 2026-01-01-01:01:01.001.001 The arguments for collective communication are inconsistent between ranks: parameter [count], local [8], remote [16]"]
hccl-versions-differ: ["Package_Error_Incorrect_HCCL_Version(EI0008): The CANN versions are inconsistent."]
hccl-peer-access-failed: ["Communication_Error_P2P(EI0010): P2P communication failed. Reason: wait timed out"]
hccl-link-error: ["Execution_Error_ROCE_CQE(EI0013): An error CQE occurred during operator execution."]
hccl-root-unreachable: ["Communication_Error_Ranktable_Detect(EI0015): Failed to collect cluster information of the communicator based on rootInfo detection."]
hccl-group-not-created: ["RuntimeError: createHCCLComm:ProcessGroupHCCL.cpp:2314 HCCL function error: hcclCommInitRootInfoConfig(numRanks, &rootInfo, rank, config, &(comm->hcclComm_)), error code is 1"]
engine-start-timeout: ["TimeoutError: Timed out waiting for engines to send initial message on input socket."]
nodes-did-not-meet:
- "RuntimeError: Did not receive response from front-end process within 5 minutes"
- "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."
node-launches-differ: ["RuntimeError: Remote engine 2 must use --headless unless in external or hybrid dp lb mode"]
ray-lacks-npus: ["ValueError: Current node has no NPU available. current_node_resource={'CPU': 192.0}."]
ray-step-timeout: ["ray.exceptions.RayChannelTimeoutError: System error: Timed out waiting for object available to read."]
kv-library-missing: ["ModuleNotFoundError: No module named 'mooncake'"]
kv-connector-unknown: ["ValueError: Unsupported connector type: MooncakeConnectorStoreV1"]
kv-layouts-differ: ["ValueError: KV transfer 'prefill' config has a conflicting tensor parallel size. Expected 8, but got 4."]
kv-connector-lacks-model: ["ValueError: Connector MooncakeConnector does not support HMA but HMA is enabled."]
no-device-visible: ['[ERROR] APP(1,python3):2026-01-01-01:01:01.001.001 "[PTA]:"get device count of NPU failed""']
kv-memory-not-registered: ["RuntimeError: Mooncake memory registration failed.", "E0101 01:01:01.000001 9 transport.cpp:460] Register mem ret:103900."]
kv-engine-not-started: ["E20260101 01:01:01.000001 9 ascend_direct_transport.cpp:210] Failed to initialize AdxlEngine, status: 503900\nRuntimeError: TransferEngine initialization failed with ret_value: -1"]
kv-port-in-use: ["RuntimeError: KV Cache sending/receiving thread failed to start."]
kv-link-failed:
- "E0101 01:01:01.000001 9 ascend_direct_transport.cpp:1140] Failed to connect to target: 192.0.2.7:20011, status: 503900\nERROR 01-01 01:01:01 [mooncake_connector.py:781] Mooncake transfer failed for request."
- "E0101 01:01:01.000001 9 ascend_direct_transport.cpp:836] Transfer slice failed with status: 103901"
kv-pool-not-started:
- "ValueError: The environment variable 'MOONCAKE_CONFIG_PATH' is not set."
- "RuntimeError: Initialize mooncake failed."
kv-pool-full: ["E0101 01:01:01.000001 9 client.cpp:1] BatchPut failed for 12 keys due to insufficient space\nERROR 01-01 01:01:01 [mooncake_backend.py:1] Failed to put 12 keys out of 12. error_codes=[-200]."]
kv-pool-lease-expired: ["E0101 01:01:01.000001 9 client.cpp:1] OffloadObjectHeartbeat failed, error code is SEGMENT_NOT_FOUND"]
kv-pool-request-failed: ["ERROR 01-01 01:01:01 [mooncake_backend.py:1] Failed to get key ['m@1'], res:[-800]"]
kv-peer-silent: ["ERROR 01-01 01:01:01 [mooncake_connector.py:1] Receive failed after all retries: Resource temporarily unavailable"]
kv-request-already-gone: ["ValueError: Request cmpl-1 is not in _unfinished_requests, but it is scheduled to be cached"]
kv-transfer-failed: ["RuntimeError: Mooncake transfer failed, ret: -1"]
output-not-a-number: ["ValueError: Out of range float values are not JSON compliant: nan"]
kernel-grid-empty: ["RuntimeError: error code is 107000\nInvalid_Argument(EE1003): KernelLaunch failed because value 0 for parameter coreDim is invalid."]
weight-layout-refused: ["call aclnnQuantMatmulWeightNz failed\nEZ1001: Format of x2 must be FRACTAL_NZ, actual is ND."]
operator-shapes-differ: ["call aclnnAdd failed, error code is 161002\nEZ1001: [PID: 9] 2026-01-01-01:01:01.001.001 128 and 16 cannot broadcast."]
cann-path-unusable: ["E40023: [PID: 1] Path [/odd] for [--debug_dir] is invalid."]
cann-lacks-symbol:
- "WARNING 05-14 01:44:20 [camem.py:66] Failed to import vllm_ascend_C:/w/libvllm_ascend_kernels.so: undefined symbol: aclrtOddStream"
block-size-unsupported:
- "ValueError: No common block size for 16."
