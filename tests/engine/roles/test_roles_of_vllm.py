"""One prefill and one decode engine of the real vLLM, joined by vllm-ascend's MooncakeConnectorV1."""

import contextlib
import json
from types import SimpleNamespace

import openai
import pytest

from ascend_cli.client.metrics import read_samples
from ascend_cli.launch.recipe import load_recipe
from testkit.bisect_runs import bisect
from testkit.cli import ascend
from testkit.nodes import ADDRESSES, networked_hosts, on_host
from testkit.roles import get, starts_of, write_scripts
from testkit.server import serving, survivors, until
from testkit.tokens import BATCH_TOKENS, LIMITS, TOKENS, answers, clear_cases

pytestmark = pytest.mark.slow

SAMPLING_HANGS = "--fault hang=aten::exponential_,after=4"


@pytest.fixture
def launch(tiny_model, tmp_path):
    scripts = write_scripts(tmp_path, tiny_model, *LIMITS, "--max-num-batched-tokens", BATCH_TOKENS)
    return (*scripts, "--virtual", "910b3", "--graph-mode", "none")


def prompt_tokens(url):
    samples = read_samples(get(f"{url}/metrics"), "vllm:prompt_tokens_by_source_total")
    return SimpleNamespace(**{sample.labels["source"]: sample.value for sample in samples})


def send_until_it_fails(send):
    with contextlib.suppress(openai.APIError):
        for _ in range(20):
            send()
        pytest.fail("every request was answered")


def test_the_tokens_are_right_from_transferred_kv_and_a_stalled_transfer_is_called(launch, tiny_model):
    cases = clear_cases(tiny_model)
    stalls = ("--fault", "hang=mooncake::transfer,after=20")
    with serving(*launch, *stalls, "--stall-timeout", 8, "--", "--no-enable-prefix-caching") as server:
        assert answers(server, cases) == 2 * [tokens for _, tokens in cases]
        decode = prompt_tokens(server.ready["roles"]["decode"])
        assert decode.external_kv_transfer >= 2 * sum(len(prompt) - 1 for prompt, _ in cases)
        assert decode.local_compute < 30
        tree = server.tree()
        send_until_it_fails(lambda: server.greedy("Hello there"))
        assert server.process.wait(60) == 1
        failure = json.loads((server.folder / "result.json").read_text())["failure"]
        assert (failure["verdict"], failure["cause"], failure["role"]) == ("hang", "stalled_transfer", "")
        assert "_transfer_kv_cache" in (server.folder / "decode/evidence/stacks.txt").read_text()
        assert not survivors(tree)


def test_a_hang_in_prefill_is_blamed_on_it_and_healed_while_decode_runs_on(launch, tiny_model):
    cases = clear_cases(tiny_model)
    with serving(*launch, "--for", f"prefill {SAMPLING_HANGS}", "--heal", "--stall-timeout", 8) as server:

        def sample():
            client = server.client(timeout=60)
            return client.completions.create(model=server.model, prompt="Hi", max_tokens=4, temperature=1)

        send_until_it_fails(sample)
        until(lambda: "Serving again" in server.stderr or server.process.poll() is not None, 200)
        assert json.loads((server.folder / "result.json").read_text())["failure"]["role"] == "prefill"
        assert all(sample().choices for _ in range(10)), server.stderr
        assert [server.greedy(prompt, TOKENS) for prompt, _ in cases] == [tokens for _, tokens in cases]
        assert starts_of(server.folder) == {"prefill": 2, "decode": 1, "proxy": 1}


def test_a_hang_in_decode_is_blamed_on_it_and_cured_by_a_switch_of_its_own(launch, tmp_path):
    options = ("--for", f"decode {SAMPLING_HANGS}", "--stall-timeout", 8, "--requests", 12, "--quick")
    result = bisect(*launch, *options, "--out", tmp_path / "run")
    assert result["cure"] == ["decode/aten::exponential_"]
    assert result["failure"]["summary"].startswith("decode: ")
    roles = load_recipe(result["recipe"]).roles
    assert (roles["prefill"].fallbacks, len(roles["decode"].fallbacks)) == ((), 1)
    assert starts_of(tmp_path / "run")["prefill"] == 1


def test_the_whole_mix_passes_with_graphs_in_decode(launch):
    result = ascend("stress", *launch, "--for", "decode --graph-mode full_decode_only", "--json", timeout=600)
    assert (result.status, result.json["verdict"]) == (0, "pass"), result.stderr


def test_kv_crosses_between_two_hosts_once_prefill_announces_its_own_address(launch, tmp_path):
    def stress(*more):
        words = ("stress", *launch, *hosts, *more, "--json", "--", "--host", "0.0.0.0")
        return ascend(*words, before=on_host(tmp_path, "alpha"), timeout=600)

    with networked_hosts(tmp_path) as hosts:
        refused = stress()
        assert (refused.status, "kv-address-is-local" in refused.stderr) == (2, True), refused.stderr
        result = stress("--for", f"prefill --env VLLM_HOST_IP={ADDRESSES['alpha']}")
        assert (result.status, result.json["verdict"]) == (0, "pass"), result.stderr


def test_the_accuracy_checks_pass_through_the_proxy(launch):
    result = ascend("accuracy", *launch, "--reference", "cpu", "--json", timeout=600)
    assert result.status == 0, result.stdout + result.stderr
