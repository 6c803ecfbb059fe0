"""Failures that no signature knows: the feature, the phase, the switches and the changed command."""

import json
import re
import shlex

import pytest

from ascend_cli.base.text import BLOCK_BYTES
from ascend_cli.knowledge import load as knowledge_base
from ascend_cli.knowledge.load import Language
from ascend_cli.logs.explain import explain, log_findings
from ascend_cli.logs.matching import scanner_for
from ascend_cli.logs.raise_sites import GUARDED, IDENTIFIERS, checksum_of
from ascend_cli.logs.source_tables import tables_of
from testkit.paths import CASE_DATA
from testkit.saved_forms import DOCKER_JSON, SAVED_FORMS

REPORTS = sorted((CASE_DATA / "doctor/reports").glob("*.log"))
BREAKAGES = sorted((CASE_DATA / "doctor/breakages").glob("*.log"))
STARTED = "INFO:     Application startup complete.\n"
SERVED = 'INFO:     127.0.0.1:5011 - "POST /v1/completions HTTP/1.1" 200 OK\n'
RUNNER = "vllm_ascend/worker/model_runner_v1.py:execute_model"
DRAFTER = "vllm_ascend/spec_decode/eagle_proposer.py:propose"
DRAFTS = {"speculative_config": {"method": "mtp", "num_speculative_tokens": 3}}


def launched(**flags):
    given = {"model_tag": "/m", **flags}
    return f"(APIServer pid=1) INFO 07-01 08:00:09 [utils.py:2] non-default args: {given}\n"


def raised(error, *places, source="pass", time="07-01 08:13:15"):
    lines = ["Traceback (most recent call last):"]
    for place in places:
        module, function = place.split(":")
        lines += [f'  File "/w/site-packages/{module}", line 1, in {function}', f"    {source}"]
    return "".join(f"(Worker pid=3) ERROR {time} [executor.py:9] {line}\n" for line in [*lines, error])


@pytest.fixture(scope="module")
def first(knowledge):
    scanner = scanner_for(knowledge)

    def first(text):
        data = text.encode()
        blocks = re.findall(rb"(?s).{1,%d}[^\n]*\n?" % BLOCK_BYTES, data)
        return log_findings([scanner.scan("log", blocks)], knowledge)[0]

    return first


def command(finding):
    return shlex.split(finding.fix.splitlines()[-1])


@pytest.mark.parametrize("case", REPORTS, ids=lambda path: path.stem)
def test_a_report_from_the_tracker(case, examine):
    expected = json.loads(case.with_suffix(".expected.json").read_text())
    found = examine(case.read_text()).findings[0]
    advice = f"{found.title} {found.cause} {found.fix}".lower()
    assert found.severity in ("error", "warning")
    assert [word for word in expected["must_mention"] if word not in advice] == []
    if expected["evidence"] in ("inferred", "unresolved") and found.id != "cann-version":
        assert found.certainty in ("inferred", "unresolved")


@pytest.mark.parametrize("case", BREAKAGES, ids=lambda path: path.stem)
def test_a_real_breakage_of_the_engine(case, examine):
    expected = json.loads(case.with_suffix(".expected.json").read_text())
    [found] = [finding for finding in examine(case.read_text()).findings if finding.is_error]
    assert any(word in found.title.lower() for word in expected["title_has_one_of"])


def test_a_check_of_the_servers_flags_refuses_the_launch_and_no_request(first):
    assert first((CASE_DATA / "doctor/breakages/template_missing.log").read_text()).id == "launch-refused"


def test_the_form_in_which_a_report_was_saved_changes_nothing(examine):
    text = (CASE_DATA / "doctor/reports/mtp_batch_index_range.log").read_text()
    plain = examine(text).findings[0]
    for name, save in {**SAVED_FORMS, "docker-json": DOCKER_JSON}.items():
        found = examine(save(text)).findings[0]
        assert (found.title, found.fix) == (plain.title, plain.fix), name


def test_a_drafter_outranks_the_attention_that_it_calls(first):
    stack = raised("IndexError: odd", RUNNER, DRAFTER, "vllm_ascend/attention/mla_v1.py:forward")
    found = first(launched(**DRAFTS, compilation_config={"cudagraph_mode": "FULL"}) + stack)
    assert (found.id, found.aliases, found.certainty) == ("feature-failure", ("unknown-failure",), "inferred")
    assert found.title.startswith("A failure in speculative decoding")
    gentlest_first = ('"enforce_eager": true', '"num_speculative_tokens": 1', "remove `--speculative-config`")
    assert sorted(gentlest_first, key=found.fix.index) == list(gentlest_first)
    assert command(found) == ["vllm", "serve", "/m", "--compilation-config", '{"cudagraph_mode":"FULL"}']


def test_a_decorator_around_every_step_is_no_suspect(first):
    around = "vllm/v1/worker/gpu/eplb_utils.py:wrapper"
    found = first(launched() + raised("IndexError: odd", around, RUNNER, "vllm_ascend/ops/gdn.py:forward"))
    assert "EPLB" not in found.title + found.cause + found.fix


def test_only_switches_that_are_on_are_advised(first):
    stack = raised("IndexError: odd", RUNNER, "vllm_ascend/ops/gdn.py:forward")
    found = first(launched(enforce_eager=True, enable_prefix_caching=True) + stack)
    assert re.findall(r"`(--[a-z-]+)", found.fix) == ["--no-enable-prefix-caching"] * 2


def test_the_frame_that_waited_is_not_blamed(first):
    error = "RuntimeError: ACL stream synchronize failed, error code:507035"
    stack = launched(**DRAFTS) + raised(error, RUNNER, DRAFTER, source="ids.tolist()")
    assert "probably in" not in first(stack).title
    kernel = "fault kernel_name=bgmv_shrink_0123456789abcdef0123_1, fault kernel info ext=none\n"
    found = first(launched(enable_lora=True, **DRAFTS) + raised(error, DRAFTER) + kernel)
    assert found.title.endswith("at bgmv_shrink, probably in LoRA")


def test_a_title_names_its_feature_once(first):
    stack = raised(
        "RuntimeError: Mooncake transfer failed", "vllm_ascend/distributed/kv_transfer/kv_p2p/a.py:f"
    )
    assert first(stack).title == "KV transfer between prefill and decode failed"


def test_what_acts_only_on_requests_is_no_suspect_at_start_up(first):
    launch = launched(enforce_eager=True, enable_prefix_caching=True, async_scheduling=True)
    assert "--no-enable-prefix-caching" in first(launch + raised("KeyError: 7", RUNNER)).fix
    assert "--no-" not in first(launch + raised("KeyError: 7", "vllm_ascend/worker/a.py:profile_run")).fix


def test_a_setting_of_the_device_is_suspected_of_a_crash_but_not_of_pythons_error(first):
    launch = f"export HCCL_OP_EXPANSION_MODE=AIV\n{launched(enforce_eager=True)}"
    assert "AIV" in first(f"{launch}double free or corruption (out)\n").fix
    assert "AIV" not in first(launch + raised("KeyError: 7", RUNNER)).fix


def test_a_script_and_a_cut_stack_after_an_error_are_not_its_message_or_its_place(first):
    cut = raised("", RUNNER).replace("(Worker pid=3)", "(Worker pid=4)")
    found = first(f"KeyError: 7\nenable_prefix_caching=False,\n{cut}")
    assert f"The stack ends in {RUNNER}" in found.cause
    assert "points to" not in found.cause


def test_errors_after_a_signal_to_stop_are_no_failure(examine):
    stop = "INFO 07-01 08:13:14 [launcher.py:100] [shutdown] API server: shutdown triggered\n"
    echo = raised("vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue.", RUNNER)
    assert examine(STARTED + stop + echo).status == 0
    assert examine(STARTED + echo + stop).status == 1
    assert examine(STARTED + stop + launched() + echo).status == 1


def test_a_compiled_model_that_runs_is_not_being_compiled(first):
    wrapper = "torch/_inductor/compile_fx.py:wrapper"
    assert "while requests were served" in first(raised("KeyError: 7", RUNNER, wrapper, DRAFTER)).cause
    assert "while the model was compiled" in first(raised("KeyError: 7", RUNNER, wrapper)).cause


def test_an_inference_never_outranks_a_known_cause(first):
    found = first(launched(**DRAFTS) + raised("RuntimeError: NPU out of memory. Tried to allocate", DRAFTER))
    assert (found.id, found.certainty) == ("npu-oom", "stated")
    assert "eagle_proposer.py:propose" in found.cause
    assert "speculative-config`" not in found.fix


def test_a_known_line_that_the_engine_outlived_is_not_the_cause_of_a_later_crash(examine):
    warning = (
        "WARNING 07-01 08:00:01 [utils.py:9] Failed to import vllm_ascend_C: libvllm_ascend_kernels.so\n"
    )
    crash = raised("KeyError: 7", DRAFTER)
    assert [f.id for f in examine(warning + crash).findings] == ["feature-failure", "plugin-kernels-missing"]
    missing = raised("NameError: name 'odd' is not defined", RUNNER)
    assert examine(warning + missing).findings[0].id == "plugin-kernels-missing"
    oom = raised("RuntimeError: NPU out of memory. Tried to allocate", RUNNER)
    assert examine(warning + oom).findings[0].id == "npu-oom"
    assert examine(oom + STARTED + SERVED * 40 + crash).findings[0].id == "feature-failure"
    assert examine(STARTED + oom + "cleaning up\n" * 40 + crash).findings[0].id == "npu-oom"


def test_an_exception_from_before_the_server_came_up_did_not_end_it(first):
    fatal = "(Worker pid=3) ERROR 07-01 08:13:15 [executor.py:9] WorkerProc hit an exception.\n"
    assert (
        "KeyError: 7"
        in first(raised("OSError: x", RUNNER) + STARTED + fatal + raised("KeyError: 7", RUNNER)).title
    )


def test_the_traceback_of_a_harmless_line_is_harmless(examine):
    probe = raised("ModuleNotFoundError: No module named 'torchcodec'", "vllm/utils/import_utils.py:f")
    probe = re.sub(r".*\] ", "", probe)
    result = examine("Module torchcodec.decoders was found but failed to import\n" + probe + STARTED)
    assert {finding.severity for finding in result.findings} == {"info"}


@pytest.mark.parametrize("prefix", ["", "INFO 07-01 08:00:10 [api.py:3] "])
def test_words_about_vllm_serve_are_not_the_command(first, prefix):
    prose = f"{prefix}Start vllm serve with --enable-scale-out to enable them.\n"
    assert command(first(launched(**DRAFTS) + prose + raised("KeyError: 7", DRAFTER))) == [
        "vllm",
        "serve",
        "/m",
    ]


def test_the_engines_death_is_not_laid_to_a_bad_request_or_an_echo(first):
    request = raised("ValueError: too long", "vllm/entrypoints/openai/serving_chat.py:create_chat_completion")
    echo = "(EngineCore pid=2) RuntimeError: Worker failed with error 'odd', please check the stack trace\n"
    fatal = "(Worker pid=3) ERROR 07-01 08:13:15 [executor.py:9] WorkerProc hit an exception.\n"
    assert "KeyError: 7" in first(STARTED + request + echo + fatal + raised("KeyError: 7", DRAFTER)).title


def test_a_failure_deep_in_a_long_log_has_its_launch_and_its_stack(first):
    traffic = SERVED * (3 * BLOCK_BYTES // len(SERVED))
    stack = raised("KeyError: 7", DRAFTER, *["torch/_ops.py:call"] * 60, time="07-02 10:13:15")
    found = first(launched(**DRAFTS) + STARTED + traffic[: -len(SERVED) * 100] + stack + traffic)
    assert "after 26 h of serving" in found.cause
    assert command(found) == ["vllm", "serve", "/m"]


def test_the_schedulers_dump_names_the_step(first):
    dump = (
        "ERROR 07-01 08:13:15 [dump_input.py:7] Dumping scheduler output for model execution: "
        "SchedulerOutput(num_scheduled_tokens={a-1: 4, b-2: 90}, total_num_scheduled_tokens=94, "
        "scheduled_spec_decode_tokens={}, scheduled_encoder_inputs={b-2: [0]})\n"
    )
    found = first(launched(enforce_eager=True) + dump + raised("KeyError: 7", RUNNER))
    assert "94 tokens of 2 requests, with images or audio" in found.cause
    assert "the likeliest is multimodal input" in found.cause


@pytest.mark.parametrize("cut", [0, 1])
def test_a_command_that_is_cut_after_a_backslash_does_not_take_in_the_failure(first, cut):
    failure = raised("KeyError: 7", "vllm_ascend/compilation/acl_graph.py:__call__").splitlines(keepends=True)
    found = first("vllm serve m \\\n  --port 8080 \\\n\n" + "".join(line.lstrip() for line in failure[cut:]))
    assert "--enforce-eager" in found.fix
    assert "Your command" not in found.fix


def test_a_pasted_command_comes_back_changed_quoted_and_without_its_keys(first):
    pasted = (
        "HF_TOKEN=hunter2hunter2 VLLM_ASCEND_ENABLE_FLASHCOMM1=1 vllm serve $MODEL \\\n"
        "  --served-model-name 'a b; ls' --api-key swordfish99 \\\n"
        "  --additional-config '{\n  \"weight_nz_mode\": 0\n}' 2>&1 | tee log\n"
    )
    found = first(
        pasted + raised("KeyError: 7", "vllm_ascend/ops/register_custom_ops.py:_maybe_pad_and_reduce_impl")
    )
    assert not re.search("hunter2|swordfish", repr(found))
    assert " VLLM_ASCEND_ENABLE_FLASHCOMM1=0 vllm serve " in found.fix.splitlines()[-1]
    assert 'vllm serve "$MODEL"' in found.fix
    assert command(found)[-6:] == [
        *("--served-model-name", "a b; ls", "--api-key", "<redacted>"),
        *("--additional-config", '{"weight_nz_mode":0}'),
    ]


@pytest.mark.parametrize(
    "launch",
    [
        'vllm serve /m --speculative-config \'{"method": "mtp"}\' ... --port 1\n',
        'vllm serve /m --speculative-config \'{"method": "mtp"}\' --port $(cat port)\n',
        launched(**DRAFTS, seed=1024)[:-8] + "\n",
        'speculative_config={"method": "mtp"},\n',
    ],
)
def test_a_launch_that_is_cut_still_tells_what_is_on_but_gives_no_command(first, launch):
    found = first(launch + raised("KeyError: 7", RUNNER))
    assert "of those that are on, the likeliest is speculative decoding" in found.cause
    assert "vllm serve" not in found.fix


def test_logged_objects_become_flags_again(first):
    logged = (
        "'kv_transfer_config': KVTransferConfig(kv_connector='X', kv_rank=None), 'enable_lora': True, "
        "'compilation_config': {'backend': 'inductor', 'cudagraph_mode': <CUDAGraphMode.FULL: 2>}}\n"
    )
    found = first(f"{launched()[:-2]}, {logged}" + raised("KeyError: 7", "vllm/lora/layers/base.py:forward"))
    assert command(found)[3:] == [
        *("--kv-transfer-config", '{"kv_connector":"X"}'),
        *("--compilation-config", '{"cudagraph_mode":"FULL"}'),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("assert req_id in self.requests\n", "KV transfer"),
        (
            "AttributeError: 'NoneType' object has no attribute 'cos_cached'\n",
            "`cos_cached` points to attention",
        ),
        ("RuntimeError: The size of tensor a (3) must match\n", "usual one is speculative decoding"),
        (
            "Can't load the configuration of '/m'\n" + "INFO 07-01 08:00:01 [a.py:1] up\n" * 9,
            "cannot be found",
        ),
        ("It says `KeyError: 'odd.bias'` at start.\n", "checkpoint's tensors"),
        (
            raised("KeyError: 7", "vllm/model_executor/models/a.py:f", "torch/_dynamo/utils.py:g"),
            "in graph mode",
        ),
        ("Error in KVCacheTransferThread. error=odd\n", "KV transfer"),
        ("AttributeError: 'PPMissingLayer' object has no attribute 'x'\n", "pipeline parallelism"),
        (raised("", DRAFTER, source="raise KeyError(").partition("\n")[2], "speculative decoding"),
        ("(Worker_PP1_TP0 pid=3) KeyError: 'model.layers.3.attn'\n", "likeliest is pipeline parallelism"),
    ],
)
def test_a_fragment_is_enough(first, text, said):
    found = first(text)
    assert found.severity == "error"
    assert said in f"{found.title} {found.cause}"


def test_the_words_of_an_answer_or_a_sentence_are_no_identifiers(first):
    assert "points to" not in first('{"text": "!!!!!!!!!!!!", "logprobs": null, "total_tokens": 9}\n').cause
    assert "points to" not in first("AttributeError: 'NPUModelRunner' object has no attribute 'odd'\n").cause
    assert "points to" not in first("AttributeError: 'VllmConfig' object has no attribute 'odd'\n").cause
    assert "points to" not in first("ValueError: odd cos_cached here\n").cause


@pytest.mark.parametrize(
    "text",
    [
        f"{STARTED}(EngineCore pid=2) W1229 14:09:44.811000 2 torch/a.py:11] [0/0] AttributeError: odd\n",
        "export NOTE='not supported'\n# it failed once\nvllm serve /m --port 1\n",
    ],
)
def test_torchs_warnings_and_a_scripts_words_are_no_errors(examine, text):
    assert not {finding.severity for finding in examine(text).findings} & {"error", "warning"}


def test_a_fragment_is_not_guessed_at_beside_a_known_warning_or_a_server_that_ran(examine):
    assert examine("Memory copy failed\n").status == 1
    assert examine("Memory copy failed\n", STARTED).status == 0
    assert examine("Memory copy failed\nErrCode=107030\n").findings[0].id == "capture-copy-logged"


def test_a_models_name_points_to_no_feature(first):
    assert first("OSError: odd thing at /models/Qwen-w8a8-mtp/x\n").id == "unknown-failure"


def test_a_dump_of_stacks_names_its_feature_and_is_no_error(examine):
    result = examine('Thread 9 (active): "MainThread"\n    step (vllm_ascend/eplb/eplb_updator.py:3)\n')
    assert result.status == 3
    assert "EPLB" in result.findings[0].title


def test_of_several_dumps_the_rank_that_stands_elsewhere_is_named(examine):
    def dump(rank, place):
        module, function = place.split(":")
        main = f'Thread 1 (active): "MainThread"\n    {function} ({module}:3)\n'
        other = 'Thread 2 (idle): "Thread-1"\n    run (vllm_ascend/eplb/eplb_worker.py:3)\n'
        return f"Process 30{rank}: VLLM::Worker_TP{rank}\n{main}{other}"

    idle = dump(9, "vllm/distributed/device_communicators/shm_broadcast.py:dequeue")
    found = examine(idle + dump(0, RUNNER) + dump(1, DRAFTER) + dump(2, RUNNER)).findings[0]
    assert found.title.startswith(f"The dumped stack of VLLM::Worker_TP1 (pid 301) stands in {DRAFTER}")
    assert f"Most other processes stand in {RUNNER}" in found.cause


def test_an_exception_that_python_ignored_is_no_cause(first):
    ignored = "(Worker pid=3) Exception ignored in: <function f>\n" + raised(
        "OSError: x", "vllm/a.py:__del__"
    )
    assert "KeyError: 7" in first(ignored + raised("KeyError: 7", DRAFTER)).title
    assert first(STARTED + ignored).severity == "warning"


def test_of_several_logs_the_earliest_real_error_comes_first(examine):
    echo = raised("ray.exceptions.ActorDiedError: gone", RUNNER, time="07-01 08:13:01")
    later, earlier = raised("KeyError: 1", RUNNER), raised("KeyError: 2", RUNNER, time="07-01 08:13:09")
    assert "KeyError: 2" in examine(echo, later, earlier).findings[0].title


def test_the_error_of_a_subprocess_comes_before_its_exit_status(first):
    status = "subprocess.CalledProcessError: Command '['vllm.model_executor.models.registry']' returned 1."
    assert first(raised(status, RUNNER) + raised("KeyError: 7", DRAFTER)).id == "feature-failure"


@pytest.mark.parametrize(
    ("before", "when"),
    [
        ("Starting to load model /m...", "while the model was built"),
        ("Starting to load model /m...\nLoading model weights took 9 GB", "in the profile run"),
        ("Capturing CUDA graphs (decode, FULL):  40%|", "while graphs were captured"),
    ],
)
def test_a_crash_without_a_stack_takes_its_phase_from_the_progress_of_the_start(first, before, when):
    assert f"It happened {when}" in first(f"{before}\ndouble free or corruption (out)\n").cause


@pytest.mark.parametrize(("time", "hours"), [("08-01 09:00:09", 745), ("07-01 10:01:00", 2)])
def test_hours_are_counted_across_months(first, time, hours):
    assert f"after {hours} h" in first(launched() + STARTED + raised("KeyError: 7", RUNNER, time=time)).cause


def test_what_the_log_shows_to_be_off_is_not_advised(first):
    arguments = (
        "args: Namespace(model_tag='/m', enforce_eager=True, enable_lora=False, f=<function f at 0x1>)\n"
    )
    config = "Initializing a V1 LLM engine (v0.18.0) with config: model='/m'\n"
    stack = raised("KeyError: 7", "vllm/v1/sample/sampler.py:forward")
    for state, advised in (("enabled", ["--no-async-scheduling"]), ("disabled", [])):
        found = first(f"{arguments}Asynchronous scheduling is {state}.\n{config}{stack}")
        assert re.findall(r"`(--[a-z-]+)", found.fix) == advised


@pytest.mark.parametrize(
    ("stack", "source", "blame"),
    [
        (["vllm_ascend/distributed/kv_transfer/kv_p2p/a.py:f"], "raise OSError(", "host or its network"),
        (["vllm_ascend/distributed/kv_transfer/kv_p2p/a.py:f"], "f()", "bug in the engine"),
        (["vllm_ascend/worker/worker.py:load_model", DRAFTER], "raise OSError(", "launch's settings"),
        ([RUNNER, DRAFTER], "raise OSError(", "bug in the engine"),
    ],
)
def test_an_error_that_the_code_foresaw_is_not_always_its_bug(first, stack, source, blame):
    assert blame in first(raised("OSError: odd", *stack, source=source)).cause


def test_the_table_of_raise_sites_keeps_only_words_that_tell_one_feature(tmp_path):
    shared = 'def f(shared_name):\n    raise ValueError("these words are in both files")\n'
    own = 'def g(n, own_name):\n    raise ValueError(f"{n} slots are not enough for this")\n'
    for name, code in (("lora", shared + own), ("eplb", shared), ("plain", "def f():\n    assert x")):
        (tmp_path / "vllm_ascend" / name).mkdir(parents=True)
        (tmp_path / "vllm_ascend" / name / "a.py").write_text(code)
    sites, names, _ = (table.splitlines()[1:] for table in tables_of([tmp_path / "vllm_ascend"]))
    assert [row.partition("\t")[0] for row in sites] == ["vllm_ascend/lora/a.py:g"]
    assert [(row.split()[0], len(row.split())) for row in names] == [("lora", 2)]


@pytest.mark.parametrize(
    ("test", "feature"),
    [
        ("self.pcp_size > 1 and ready", "context-parallel"),
        ("self.lora_config is not None", "lora"),
        ("self.pcp_size > 1 or ready", None),
        ("ready and (self.pcp_size > 1 or late)", None),
        ("isinstance(layer, (Linear, LoRALayer))", None),
        ("self.pcp_size == 1", None),
        ("not self.lora_config", None),
        ("self.lora_config is None", None),
    ],
)
def test_a_line_belongs_to_the_feature_that_the_test_around_it_needs(test, feature, tmp_path):
    (package := tmp_path / "vllm_ascend").mkdir()
    (package / "a.py").write_text(f"\ufeffdef f(self):\n if {test}:\n  a = b[c]\n else:\n  d = e[g]\n")
    rows = tables_of([package])[2].splitlines()[1:]
    assert rows == ([f"{feature}\t{checksum_of(['f', 'a', 'b', 'c'])}"] if feature else [])


@pytest.mark.parametrize("table", [IDENTIFIERS, GUARDED], ids=lambda table: table.stem)
def test_the_tables_name_only_features_of_the_map(table, knowledge):
    assert {row.split()[0] for row in table.read_text().splitlines()[1:]} <= set(knowledge.features)


def test_a_folder_of_one_feature_inside_anothers_is_the_inner_ones(first):
    stack = raised("KeyError: 7", RUNNER, "vllm_ascend/compilation/passes/odd_pass.py:apply")
    assert "fusion passes" in first(stack).title


def test_a_cut_command_with_no_error_still_gets_its_suspects(examine):
    result = examine('vllm serve /m --data-parallel-size 2 --compilation-config \'{"cudagraph_mode": "FU\n')
    assert result.status == 3
    assert "remove `--data-parallel-size`" in result.findings[0].fix


KINDS = {
    "framework-does-not-fit": raised("KeyError: 7", "verl/workers/a.py:f"),
    "cann-python-fails": raised("OSError: odd", "te_fusion/a.py:f"),
    "models-own-code-fails": raised("OSError: odd", "transformers_modules/m/a.py:f"),
    "install-failed": raised("OSError: odd", "setup.py:<module>"),
    "library-fails": raised("OSError: odd", "oddlib/a.py:f"),
    "engine-refuses": raised("RuntimeError: odd", "vllm_ascend/a.py:f", source="raise RuntimeError("),
    "hccl-logs-an-error": "[ERROR] HCCL(1,x):2026-01-01 odd\n",
    "cann-logs-an-error": "[ERROR] OP(1,x):2026-01-01 odd\n",
    "media-not-fetched": "PIL.UnidentifiedImageError: cannot identify image file\n",
    "route-not-served": "openai.NotFoundError: Error code: 404\n",
    "command-line-broken": "bash: --max-model-len: command not found\n",
    "torch-npu-missing": "Failed to import torch_npu.\n",
    "cuda-package-wanted": "ModuleNotFoundError: No module named 'flash_attn'\n",
    "setuptools-too-new": "ModuleNotFoundError: No module named 'pkg_resources'\n",
    "model-code-not-shared": "RaySystemError: No module named 'transformers_modules'\n",
    "package-shadowed": "AttributeError: module 'vllm_ascend' has no attribute 'register'\n",
    "operator-call-does-not-fit": "RuntimeError: npu::odd() Expected a value of type 'Tensor'\n",
    "tokenizer-does-not-fit": "AttributeError: 'OddTokenizer' object has no attribute 'odd\n",
    "cann-file-missing": "bash: /usr/local/Ascend/nnal/atb/set_env.sh: No such file or directory\n",
    "path-not-writable": "PermissionError: [Errno 13] Permission denied: '/x'\n",
    "storage-fails": "OSError: [Errno 5] Input/output error\n",
    "variable-not-set": "KeyError: 'LOCAL_RANK'\n",
    "groups-not-set-up": "AssertionError: tensor model parallel group is not initialized\n",
    "memory-ran-out": "torch.OutOfMemoryError: odd\n",
    "path-not-written": "NotImplementedError\n",
    "share-came-empty": "RuntimeError: The size of tensor a (8) must match the size of tensor b (0)\n",
    "widths-differ": "RuntimeError: Expected size 64 but got size 32 in dimension 1\n",
    "layer-sizes-differ": "RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x8 and 4x4)\n",
    "tokens-differ-by-a-factor": "RuntimeError: Expected size 8 but got size 32\n",
    "length-reached": "IndexError: index 4096 is out of bounds for dimension 0 with size 4096\n",
    "code-calls-itself": "RecursionError: maximum recursion depth exceeded\n",
    "import-failed": "ImportError: odd\n",
    "start-failed-in-imports": raised("OSError: odd", "vllm_ascend/ops/a.py:<module>"),
    "start-failed-in-config": raised("OSError: odd", "vllm/config/model.py:check"),
    "start-failed-on-devices": raised("OSError: odd", "vllm_ascend/worker/worker.py:init_device"),
    "start-failed-in-loading": raised("OSError: odd", "vllm_ascend/worker/worker.py:load_model"),
    "interface-differs": "AttributeError: __enter__\n",
    "value-refused": "ValueError: Odd must be one of two things.\n",
    "step-not-finished": "RuntimeError: State error: sample_tokens() must be called after execute_model()\n",
    "card-unhealthy": "RuntimeError: NPU card health status is not OK\n",
    "returned-values-differ": "ValueError: too many values to unpack (expected 2)\n",
    "patched-class-not-sent": "PicklingError: Can't pickle <class 'a.B'>: it's not the same object as a.B\n",
    "devices-differ": "RuntimeError: Expected all tensors to be on the same device\n",
    "cuda-build-installed": "OSError: libcudart.so.13: cannot open shared object file\n",
    "registered-twice": "RuntimeError: Only one platform plugin can be activated\n",
    "triton-ascend-mismatch": "AttributeError: module 'triton.language' has no attribute 'odd'\n",
    "compile-cache-stale": "FileNotFoundError: /c/vllm/torch_compile_cache/odd\n",
    "threads-refused": "RuntimeError: Invalid thread pool!\n",
    "host-interface-wrong": "RuntimeError: ifa != nullptr. Unable to find address for: eth9\n",
    "kv-proxy-failed": "KeyError: 'remote_engine_id'\n",
    "kv-hits-miscounted": "ValueError: Counters can only be incremented by non-negative amounts.\n",
    "state-cache-too-small": "ValueError: max_num_seqs (9) exceeds available Mamba cache blocks (3).\n",
    "token-out-of-vocabulary": "OverflowError: out of range integral type conversion attempted\n",
    "dtypes-differ": "RuntimeError: expected scalar type BFloat16 but found Half\n",
    "custom-operators-do-not-build": "RuntimeError: Command 'bash csrc/build_aclnn.sh' failed\n",
    "build-requirements-not-installed": "ERROR: Failed to install build dependencies\n",
    "build-failed": "RuntimeError: CMake configuration failed: odd\n",
    "driver-outdated": "RuntimeError: odd, please upgrade the driver\n",
    "requirement-not-met": "ImportError: odd>=2 is required for a normal functioning of this module\n",
    "model-class-not-importable": "ValueError: Model architectures ['Odd'] failed to be inspected.\n",
    "chat-template-unusable": "jinja2.exceptions.TemplateError: odd\n",
    "media-placeholders-differ": "ValueError: Attempted to assign 3 multimodal tokens to 2 placeholders\n",
    "optional-package-missing": "ImportError: Please install vllm[audio] for audio support\n",
    "engine-config-not-set": "RuntimeError: Ascend config is not initialized.\n",
    "request-too-long": "ValueError: This model's maximum context length is 8 tokens.\n",
    "lora-adapter-refused": "ValueError: LoRA rank 64 is greater than max_lora_rank 16.\n",
    "grammar-rejects-token": "ERROR 01-01 01:01:01 [x.py:1] Failed to advance FSM for request 1\n",
    "cause-not-shown": "RuntimeError: Engine core initialization failed. See root cause above.\n",
    "name-undefined": "NameError: name 'odd' is not defined\n",
    "object-does-not-pickle": "TypeError: cannot pickle 'odd' object\n",
    "wait-ran-out": "TimeoutError: odd\n",
    "python-too-old": "TypeError: unsupported operand type(s) for |: 'type' and 'NoneType'\n",
    "graph-engine-failed": "  odd.[FUNC:Run][FILE:odd.cc]\n  odd.[FUNC:Build][FILE:ge_api.cc]\n",
    "share-is-empty": "RuntimeError: shape '[4, 0, -1]' is invalid for input of size 8\n",
    "served-name-differs": '{"object":"error","message":"The model `odd` does not exist."}\n',
    "seen-by-a-client": "openai.InternalServerError: Error code: 500\n",
    "model-config-not-understood": "KeyError: 'rope_type'\n",
    "value-is-none": "TypeError: '>' not supported between instances of 'NoneType' and 'int'\n",
    "value-has-another-type": "AttributeError: 'tuple' object has no attribute 'shape'\n",
    "text-does-not-parse": "ValueError: invalid literal for int() with base 10: 'N/A'\n",
    "message-names-a-setting": "ValueError: Odd needs a larger --block-size.\n",
    "interrupted": raised("KeyboardInterrupt", RUNNER),
    "program-failed": "subprocess.CalledProcessError: Command 'odd' returned non-zero exit status 1.\n",
    "flag-refused": "vllm serve: error: argument --dtype: odd\n",
    "compiler-abort": "LLVM ERROR: odd\n",
    "native-crash": "double free or corruption (out)\n",
    "process-killed": "MemoryError\n",
    "source-does-not-compile": "/tmp/a.cpp:3:1: error: odd\n",
    "cann-module-missing": "ModuleNotFoundError: No module named 'auto_tune'\n",
    "plugin-incomplete": "ImportError: cannot import name 'odd' from 'vllm_ascend.utils'\n",
    "module-missing": "ModuleNotFoundError: No module named 'odd'\n",
    "library-not-loadable": "OSError: libodd.so.1: cannot open shared object file\n",
    "package-lacks-name": "AttributeError: module 'odd.sub' has no attribute 'x'\n",
    "patch-does-not-fit": raised("NameError: x", "vllm_ascend/patch/worker/patch_x.py:<module>"),
    "cuda-only-code": "RuntimeError: Found no NVIDIA driver\n",
    "call-does-not-fit": "TypeError: Odd.f() got an unexpected keyword argument 'x'\n",
    "model-config-lacks-field": "AttributeError: 'OddConfig' object has no attribute 'x'\n",
    "object-lacks-attribute": "AttributeError: 'Odd' object has no attribute 'x'\n",
    "weights-unreadable": "RuntimeError: PytorchStreamReader failed\n",
    "model-not-found": "OSError: /m does not appear to have a file named odd\n",
    "weight-names-differ": "KeyError: 'odd.bias'\n",
    "weight-shapes-differ": raised("AssertionError", "vllm/model_executor/parameter.py:load_qkv_weight"),
    "sizes-do-not-divide": "ValueError: odd must be divisible by 2\n",
    "host-resource-refused": "OSError: [Errno 28] No space left on device\n",
    "file-missing": "FileNotFoundError: odd\n",
    "peer-unreachable": "OSError: [Errno 113] No route to host\n",
    "model-does-not-compile": "torch._dynamo.exc.UserError: odd\n",
    "not-supported": "NotImplementedError: odd\n",
    "setting-refused": "ValidationError: 1 validation error for OddConfig\n  Value error, odd\n",
    "launch-refused": raised("ValueError: odd", "vllm/config/cache.py:check", source="raise ValueError("),
    "request-refused": raised(
        "ValueError: odd", "vllm/renderers/params.py:check", source="raise ValueError("
    ),
    "layer-not-registered": "KeyError: 'model.layers.3.attn'\n",
    "request-state-lost": raised("AssertionError", RUNNER, source="assert req_id in self.requests"),
    "source-patch-rejected": "Hunk #2 FAILED at 40.\n",
    "weight-does-not-fit": "AssertionError: Attempted to load weight ([4]) into parameter ([8])\n",
    "config-has-no-model": "AttributeError: 'NoneType' object has no attribute 'hf_text_config'\n",
    "layer-left-out": "AttributeError: 'PPMissingLayer' object has no attribute 'mlp'\n",
    "library-does-not-fit": raised("KeyError: 'x'", "transformers/utils/hub.py:get"),
    "plugin-does-not-start": raised("TypeError: odd", "vllm_ascend/platform.py:check_and_update_config"),
    "json-is-broken": "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)\n",
    "request-rejected": '{"message": "n must be 1", "type": "BadRequestError", "code": 400}\n',
    "server-not-reached": "curl: (52) Empty reply from server\n",
    "container-not-started": "docker: Error response from daemon: unknown runtime.\n",
    "system-owns-package": "error: externally-managed-environment\n",
    "system-package-not-found": "E: Unable to locate package libfoo\n",
    "torch-too-old": "ValueError: infer_schema(func): Parameter x has unsupported type list[int].\n",
    "import-cut-short": raised("", "vllm_ascend/ops/a.py:f", source="from vllm.a import b"),
    "float16-overflows": "RuntimeError: value cannot be converted to type at::Half without overflow\n",
    "engine-inside-a-daemon": "AssertionError: daemonic processes are not allowed to have children\n",
    "plugin-not-loaded": "ERROR 01-02 03:04:05 [__init__.py:1] Failed to load plugin ascend\n",
    "driver-error": "[ERROR] DRV(1,x):2025-12-30-15:12:28.059.929 odd\n",
    "shapes-differ": "RuntimeError: shape '[3]' is invalid for input of size 2\n",
    "start-failed": raised("OSError: odd", "vllm/a.py:from_engine_args"),
    "start-failed-in-workers": raised("OSError: odd", "vllm/a.py:_init_executor"),
    "start-failed-in-first-pass": raised("OSError: odd", "vllm/a.py:profile_run"),
    "start-failed-in-cache": raised("OSError: odd", "vllm/a.py:initialize_from_config"),
    "start-failed-in-capture": raised("OSError: odd", "vllm/a.py:_capture_cudagraphs"),
    "weight-update-fails": raised("RuntimeError: size 3 is not 4", "verl/a.py:update_weights"),
    "weight-lost-its-loader": "AttributeError: 'Parameter' object has no attribute 'weight_loader'\n",
    "weights-not-shared": "RuntimeError: _share_filename_: only available on CPU\n",
    "layer-lacks-weight": "AttributeError: 'OddLinear' object has no attribute 'weight'\n",
    "caller-expects-gpus": "ValueError: ProcessGroupNCCL is only supported with GPUs\n",
    "tensors-on-two-npus": "RuntimeError: must be on the same device, but found npu:0 and npu:7\n",
    "user-has-no-entry": "KeyError: 'getpwuid(): uid not found: 1000'\n",
    "package-stubbed": "ModuleNotFoundError: No module named 'flash_attn.x'; 'flash_attn' is not a package\n",
    "dependency-too-new": "TypeError: Descriptors cannot be created directly.\n",
    "preload-unusable": "ERROR: ld.so: object '/lib/a.so' from LD_PRELOAD cannot be preloaded\n",
    "model-class-lacks-attribute": "AttributeError: 'OddDecoderLayer' object has no attribute 'kind'\n",
    "ranks-out-of-step": "RuntimeError: op.preamble.length <= op.nbytes. 8 vs 4\n",
    "ray-not-reached": "ConnectionError: Could not find any running Ray instance.\n",
    "instance-not-answering": "httpx.ReadError\n",
    "collective-sizes-differ": "RuntimeError: output tensor size must be equal to world_size times input\n",
    "batch-size-has-no-graph": "KeyError: 48\n",
    "buffer-just-too-small": "ValueError: could not broadcast from shape (4098,) into shape (4096,)\n",
    "tokenizer-shared-by-threads": "RuntimeError: Already borrowed\n",
    "message-not-understood": "msgspec.ValidationError: Expected `int`, got `array`\n",
    "results-differ-from-reference": "AssertionError: Tensor-likes are not close!\n",
    "weights-are-sharded": "KeyError: 'layers.3.mlp.gate_gate_up_proj.weight'\n",
    "weights-are-fp8": "KeyError: 'model.layers.3.mlp.experts.w2_weight_scale_inv'\n",
    "quantized-tensors-unexpected": "KeyError: 'model.layers.3.mlp.down_proj.deq_scale'\n",
    "quantization-description-lacks-layer": raised(
        "KeyError: 'lm_head.weight'", "vllm/a.py:initialize_model"
    ),
    "attention-weights-not-prepared": raised("OSError: odd", "vllm_ascend/attention/mla.py:process_weights"),
    "stack-ends-before-its-cause": raised("OSError: odd", "vllm/v1/engine/core.py:_handle_client_request"),
    "engine-inside-an-event-loop": "RuntimeError: This event loop is already running\n",
}


@pytest.mark.parametrize("language", Language)
def test_each_kind_of_exception_is_told_and_worded(language):
    knowledge = knowledge_base.bundled(language)
    scanner = scanner_for(knowledge)
    assert set(KINDS) == set(knowledge.exceptions)
    for kind, text in KINDS.items():
        found = log_findings([scanner.scan("log", [text.encode()])], knowledge)[0]
        assert (found.id, found.aliases) == (kind, ("unknown-failure",))
        assert not re.search(r"\{[a-z_]+\}|\[\[", found.title + found.cause + found.fix), kind
        assert bool(re.search("[\u4e00-\u9fff]", found.fix)) == (language is Language.ZH), kind


def test_every_feature_that_is_named_exists_in_both_languages(knowledge):
    entries = (*knowledge.signatures.values(), *knowledge.exceptions.values())
    named = {name for entry in entries for name in entry.suspects}
    named |= {name for feature in knowledge.features.values() for name in feature.triggers}
    assert named <= set(knowledge.features)
    for feature in knowledge.features.values():
        assert (bool(feature.en.cause), bool(feature.en.fix)) == (
            bool(feature.zh.cause),
            bool(feature.zh.fix),
        )


def test_the_commands_that_start_an_engine_read_its_log_alike(tmp_path):
    (tmp_path / "engine.log").write_text(launched(**DRAFTS) + raised("KeyError: 7", DRAFTER))
    found = explain(tmp_path / "engine.log", Language.ZH)[0]
    assert (found.title[:4], found.source) == ("投机解码", "日志中的调用栈")
    assert command(found) == ["vllm", "serve", "/m"]


def test_a_hint_is_graded_as_an_inference_and_a_detail_only_fills_the_wording(tmp_path):
    entry = {"id": "odd", "match": "odd fault", "hints": "odd sign", "details": "odd place {place}"}
    entry |= {"source": "us", "en": {"title": "Odd[[ at {place}]]"}}
    (tmp_path / "own.yaml").write_text(json.dumps({"version": 1, "signatures": [entry]}))
    knowledge = knowledge_base.load(Language.EN, [tmp_path / "own.yaml"])
    scanner = scanner_for(knowledge)

    def told(text):
        return [(f.title, f.certainty) for f in log_findings([scanner.scan("log", [text])], knowledge)]

    assert told(b"odd fault\nodd place x\n") == [("Odd at x", "stated")]
    assert told(b"odd sign\n") == [("Odd", "inferred")]
    assert told(b"odd place x\n") == []


@pytest.mark.parametrize(
    ("flags", "line", "changed"),
    [
        ({"dtype": "float16"}, "RuntimeError: scale not implemented for DT_FLOAT16", ["--dtype", "bfloat16"]),
        ({"additional_config": {"dynamic_eplb": True}}, "NotImplementedError: EPLB is not supported.", []),
        ({}, "Generated text: '!!!!!!!!!!!!'", ["--enforce-eager"]),
    ],
)
def test_a_signature_gives_the_command_too(first, flags, line, changed):
    assert command(first(f"{launched(**flags)}{line}\n"))[3:] == changed


def test_a_refused_request_is_no_cause_of_what_comes_later(examine):
    handler = "vllm/entrypoints/openai/chat_completion/serving.py:create_chat_completion"
    logged = "(Worker pid=3) ERROR 07-01 08:13:15 [executor.py:9] Error in chat completion.\n"
    refusal = logged + raised("ValueError: odd budget", handler, source="raise ValueError(")
    result = examine(STARTED + refusal + SERVED)
    assert result.status == 0
    assert (result.findings[0].id, result.findings[0].severity) == ("request-refused", "warning")
    assert "KeyError: 7" in examine(STARTED + refusal + raised("KeyError: 7", RUNNER)).findings[0].title
    hang = "TimeoutError: RPC call to sample_tokens timed out.\n"
    assert examine(STARTED + refusal + SERVED * 9 + hang).findings[0].id == "silent-hang"
    assert examine(STARTED + raised("KeyError: 7", handler) + SERVED).status == 1


def test_a_dump_may_name_a_function_with_its_class(examine):
    dump = 'Thread 9 (active): "MainThread"\n    Runner.step (vllm_ascend/worker/a.py:3)\n'
    assert "vllm_ascend/worker/a.py:step" in examine(dump).findings[0].title
