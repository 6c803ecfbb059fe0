"""Launch scripts as recipes: what is read, what is asked for, and what is refused."""

import random

import pytest

from ascend_cli.base import secrets
from ascend_cli.base.errors import UsageError
from ascend_cli.hardware.host import Host
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.recipe import load_recipe
from ascend_cli.launch.recipe_writing import format_recipe, recipe_of
from ascend_cli.launch.script.blanks import MissingValues
from testkit.cli import ascend
from testkit.launch_scripts import ScriptWriter
from testkit.recipes import MINE, START


@pytest.fixture(autouse=True)
def _no_secret_is_known(monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", set())


@pytest.fixture
def read(tmp_path):
    def recipe(text, *values, shell=None, name="start.sh", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        machine = Host({"HOME": "/home/user", **(shell or {})}, cwd=tmp_path)
        return load_recipe(name, machine, LaunchOptions(script_values=values, **options))

    return recipe


def test_a_usual_script_gives_its_launch_and_lists_what_was_skipped(read):
    recipe = read(START, "local_ip=192.0.2.7", shell={"LD_PRELOAD": "/lib/a.so"})
    assert recipe.model == "/models/模型"
    assert recipe.flags == {
        "host": "192.0.2.7",
        "port": 8004,
        "tensor-parallel-size": 2,
        "max-model-len": 8192,
        "additional-config": {"enable_cpu_binding": True, "weight_nz_mode": 2},
    }
    assert recipe.env == {"HCCL_IF_IP": "192.0.2.7", "LD_PRELOAD": "/lib/j.so:/lib/a.so", "http_proxy": None}
    assert recipe.notes == (
        "start.sh, line 2: skipped `source set_env.sh`, so do that in this shell before `ascend`.",
        "start.sh, line 3: skipped `sysctl`.",
        "start.sh, line 6: $LD_PRELOAD is taken from this shell.",
    )


@pytest.mark.parametrize(
    "saved",
    [
        START.replace("\n", "\r\n").encode("utf-8-sig"),
        START.encode("utf-16"),
        START.encode("gb18030"),
        START.replace("\n  ", "\n\xa0\xa0").encode(),
        f"```bash\n{START}```\n".encode(),
        "".join(f"    {line}\n" for line in START.splitlines()).encode(),
    ],
    ids=["windows", "utf-16", "gb18030", "no-break spaces", "fenced", "indented"],
)
def test_a_script_as_people_save_it(read, saved):
    clean, other = (read(text, "local_ip=a", name="start") for text in (START, saved))
    assert (other.model, other.flags, other.env) == (clean.model, clean.flags, clean.env)


@pytest.mark.parametrize(
    "text",
    [
        "export A=1; python3 -u -m vllm.entrypoints.openai.api_server --model m --seed 2",
        "A=1 /opt/bin/python -m vllm.entrypoints.cli.main serve m --seed=2",
        "A=1 setsid numactl -C 0-7 nohup vllm serve m --seed 2 >log 2>&1 </dev/null &",
        "export B=1; sudo A=1 vllm serve m --seed 2",
        "export B=1; docker run -it --rm --device /dev/davinci{0,1} -e A=1 $IMAGE vllm serve m --seed 2",
        "export A=1; docker run -d --name=x -e A --entrypoint vllm image:tag serve m --seed 2",
        'S=2; docker exec -w /x box bash -lc "export A=1 && vllm serve m \\\n --seed $S"',
        "export A=1; CMD='vllm serve m'; $CMD --seed 2",
        "eval \"A=1 vllm serve 'm' --seed 2\"",
        "export A=1; while true; do vllm serve m --seed 2; sleep 5; done",
        "export A=1; until vllm serve m --seed 2; do echo again; done",
        "[ -d /no/such ] || { echo none; exit 1; }\nmkdir -p x && A=1 vllm serve m --seed 2",
        "export A=1; pgrep vllm && exit; vllm serve m --seed 1 --seed 2; export A=3",
        "cat > notes <<EOF\nvllm serve other\nEOF\nA=1 vllm serve m --seed ${1:-2}",
        "unused=$(hostname); A=1 vllm serve m --seed 2; vllm bench serve --model $NONE",
        "export A=1 # a comment \\\nvllm serve m --seed 2",
    ],
)
def test_the_server_is_found_in_its_many_forms(read, text):
    recipe = read(text)
    assert (recipe.model, recipe.flags, recipe.env) == ("m", {"seed": 2}, {"A": "1"})


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("a=$(hostname -I | cut -d' ' -f1)\nvllm serve m --host $a", "a"),
        ("a=`cat file`\nvllm serve m --host $a", "a"),
        ("vllm serve m --host $(hostname)", "line2:21"),
        ("vllm serve m --host $2", "2"),
        ("shift; vllm serve m --host $1", "2"),
        ("vllm serve m --host <your ip> \\\n --seed 1", "your_ip"),
        ('a="<IP>"\nvllm serve m --host $a', "IP"),
        ("a=xx.xx.xx.1\nvllm serve m --host $a", "a"),
        ("a=your_node0_ip\nvllm serve m --host $a", "a"),
        ("vllm serve m --host $ADDRESS", "ADDRESS"),
        ('vllm serve m --host "${ADDRESS:?}"', "ADDRESS"),
        ("read -r a\nvllm serve m --host $a", "a"),
        ("if lspci | grep d802; then a=x; else a=y; fi\nvllm serve m --host $a", "a"),
        ("a=x; [ -f /no/such ] && a=y\nvllm serve m --host $a", "a"),
        ("a=1; while curl -s x; do a=$((a + 1)); done\nvllm serve m --host $a", "a"),
        ("for a in x y; do ping $a && break; done\nvllm serve m --host $a", "a"),
        ("f() { ping x || return; a=y; }; a=x; f\nvllm serve m --host $a", "a"),
        ("a=x; cd /no/such || a=y\nvllm serve m --host $a", "a"),
        ("a=x; (exit 1) || a=y\nvllm serve m --host $a", "a"),
        ("a=x; for b in 1; do ping x; done || a=y\nvllm serve m --host $a", "a"),
        ("b=a; vllm serve m --host ${!b}", "line2:26"),
    ],
)
def test_a_value_that_is_not_stated_is_asked_for_by_its_line(read, text, name):
    with pytest.raises(MissingValues, match=rf"start\.sh, line 2: {name} ") as refusal:
        read(f"\n{text}")
    assert refusal.value.fix == f"Add --set {name}=VALUE"
    assert read(f"\n{text}", f"{name}=given").flags["host"] == "given"


def test_all_missing_values_are_named_at_once_and_options_may_stand_in(read):
    text = "export HCCL_IF_IP=xxxx\nvllm serve your_model_path \\\n -tp $(($1 * $2))"
    with pytest.raises(MissingValues) as refusal:
        read(text)
    asked = [(blank.key, blank.place.line) for blank in refusal.value.blanks]
    assert asked == [("HCCL_IF_IP", 1), ("line2:12", 2), ("1", 3), ("2", 3)]
    recipe = read(text, "1=2", "2=4", model="m", env={"HCCL_IF_IP": "a"})
    assert (recipe.model, recipe.flags, recipe.env) == (None, {"tensor-parallel-size": 8}, {})


def test_arguments_choose_a_branch_and_a_number_chooses_a_server(read):
    text = "while [ $# -gt 0 ]; do case $1 in --seed) s=$2; shift 2;; *) exit 1;; esac; done\n"
    text += 'vllm serve m --seed "$s"'
    assert read(text, "1=--seed", "2=7").flags == {"seed": 7}
    text = "for i in 0 1; do\nASCEND_RT_VISIBLE_DEVICES=$i vllm serve m --port $((8000 + i)) &\ndone"
    with pytest.raises(UsageError, match="can start 2 servers: 1 at line 2, 2 at line 2"):
        read(text)
    second = read(text, "launch=2")
    assert (second.flags, second.env) == ({"port": 8001}, {"ASCEND_RT_VISIBLE_DEVICES": "1"})


def test_a_supplied_array_has_an_item_for_each_word(read):
    assert read("read -ra D < file\nvllm serve m -tp ${#D[@]}", "D=0 1 2").flags == {
        "tensor-parallel-size": 3
    }


def test_a_models_tokens_are_no_placeholders_and_a_repeated_flag_is_not_merged(read):
    text = """vllm serve m --reasoning-config '{"a": "<think>"}' -cc '{"a": 1}' -cc '{"b": 2}'"""
    assert read(text).flags == {"reasoning-config": {"a": "<think>"}, "compilation-config": {"b": 2}}


def test_files_beside_the_script_are_read(read, tmp_path):
    (tmp_path / "app/weights").mkdir(parents=True)
    (tmp_path / "app/common.sh").write_text("export A=1\n")
    (tmp_path / "app/vllm.yaml").write_text("model: weights\nseed: 1\nmax_num_seqs: 4\n")
    text = (
        'cd "$(dirname "${BASH_SOURCE[0]}")" || exit\n. ./common.sh\nvllm serve --config vllm.yaml --seed 2'
    )
    recipe = read(text, name="app/start.sh")
    assert (recipe.model, recipe.env) == (str(tmp_path / "app/weights"), {"A": "1"})
    assert recipe.flags == {"seed": 2, "max-num-seqs": 4}
    (tmp_path / "box.env").write_text("# variables\nA='1'\n")
    assert read("docker run --env-file box.env image vllm serve m").env == {"A": "'1'"}


def test_nothing_of_a_script_is_run(read, tmp_path):
    mark = tmp_path / "ran"
    (tmp_path / "other.sh").write_text(f"touch {mark}\n")
    text = (
        f"touch {mark}\n: > {mark}\na=$(touch {mark})\neval 'touch {mark}'\n. other.sh\nvllm serve m > {mark}"
    )
    assert read(text).model == "m"
    assert not mark.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vllm serve m \\ \n  --seed 1", "line 2: bash takes this for a new command"),
        ("vllm serve m \\\n  # --port 1 \\\n  --seed 1", "line 3: bash takes this for a new command"),
        ("vllm serve m\n  --seed 1", "line 2: .* that of vLLM ends at line 1"),
        ("vllm serve m \\\n --seed 1 \\ ", "line 2: One argument for vllm serve is only a space"),
        ("vllm serve m \\\n --additional-config '{\"a\": True}'", "line 2: --additional-config needs a JSON"),
        ("vllm serve m \\\n --kv-transfer-config '{\"a\": 1,}'", "line 2: --kv-transfer-config needs a JSON"),
        ('vllm serve m --additional-config {"a":1,"b":2}', "line 1: .* braces outside quotes"),
        ("\nvllm serve m --served-model-name “a”", "line 2: .* U\\+201C outside quotes"),
        ("\nvllm\xa0serve m", "line 2: .* U\\+00A0 outside quotes"),
        ("\nvllm serve m --seed '1", "line 2: this cannot be parsed"),
        ("\nvllm serve --seed 1", "line 2: this command names no model"),
        ("\nexport A = 1\nvllm serve m", "line 2: export is given a word that is no variable's name"),
        ("\nexport $(cat .env | xargs)\nvllm serve m", "line 2: .* is the output of a command"),
        ("\nsource gone.sh\nvllm serve m", "line 2: this reads .*gone.sh, which is not here"),
        ("\nvllm serve --config gone.yaml", "line 2: .*gone.yaml"),
        ("echo 'seed: 1' > c.yaml\nvllm serve m --config c.yaml", "line 2: the script writes its --config"),
        ("\n[ $# -eq 2 ] || exit 1\nvllm serve m", "line 2: the script exits before it starts vLLM"),
        ("\ntmux new -d 'vllm serve m'", "line 2: `tmux` is not followed"),
        ("\n$PYTHON -m vllm.entrypoints.openai.api_server", "line 2: PYTHON is not set"),
        ("docker exec -i box bash <<EOF\ncd /\nvllm serve m\nEOF", "line 3: this is not reached"),
        ("never() {\n  vllm serve m\n}", "line 2: this is not reached"),
        ("# vllm serve m\nls", "does not start vLLM's server"),
        ("source start.sh", "line 1: the script reads more than 50 others"),
        ("f() { f; }; f", "nested too deeply"),
        ("(" * 400 + " a; " + ") " * 400, "nested too deeply|cannot be parsed"),
        ("a=x; while true; do a=$a$a; done", "line 1: this expands to more than"),
        ("a=(x); while true; do a+=(${a[@]}); done", "line 1: this expands to more than"),
        ("while true; do ((i++)); done", "line 1: the script takes more than 20000 steps"),
        ("#" * 70_000, "larger than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_is_refused_by_its_line(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_a_damaged_script_is_read_or_refused_and_never_crashes(read):
    outcomes = set()
    for seed in range(150):
        chance, writer = random.Random(seed), ScriptWriter(seed)
        text = writer.script().rpartition("vllm")[0] + "\n" + writer.launch() if seed % 2 else START
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(["", *"$\\'\"{}()[]<>=# \n", "$(a)"]) + text[at + 1 :]
        try:
            outcomes.add(bool(read(text, *["local_ip=a"][seed % 2 :]).model))
        except UsageError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        (START, ["local_ip=a", "TPP=2"], "has no use for --set TPP"),
        (START, ["local_ip"], "--set needs NAME=VALUE"),
        (START, ["HF_TOKEN=abc"], "HF_TOKEN is a secret"),
        ("k=a; vllm serve m --api-key $k", ["k=hush-hush"], "--set k gives a secret"),
        (MINE, ["a=1"], "is YAML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_value_is_refused(read, text, values, message):
    with pytest.raises(UsageError, match=message):
        read(text, *values, name="start")


def test_a_key_that_the_script_does_not_state_comes_from_the_shell(read):
    text = "vllm serve m --api-key $(cat key.txt)"
    with pytest.raises(MissingValues) as refusal:
        read(text)
    assert refusal.value.fix == "Export VLLM_API_KEY in this shell."
    assert read(text, shell={"VLLM_API_KEY": "hush-hush"}).flags == {"api-key": "hush-hush"}


WITH_SECRETS = """\
export HF_TOKEN=hush-token COPY=hush-key
export https_proxy=http://me:hush-proxy@proxy.example:80
curl -H 'Authorization: hush-header' localhost
vllm serve org/m --api-key hush-key --model-loader-extra-config '{"password": "hush-json"}'
"""


def test_secrets_reach_the_engine_and_nothing_that_is_shown_or_stored(draft, tmp_path):
    (path := tmp_path / "start.sh").write_text(WITH_SECRETS)
    launch = draft(recipe=str(path), model=None)
    assert (launch.api_key, launch.environment["HF_TOKEN"]) == ("hush-key", "hush-token")
    shown = [launch.command_line(), str(launch.to_json()), format_recipe(recipe_of(launch, "cure"))]
    shell = {"https_proxy": "http://me:hush-shell@other.example"}
    for words in (
        ["recipes", "--from", path],
        ["recipes", path, "--json"],
        ["serve", "--recipe", path, "--dry-run", "--soc", "910b3"],
    ):
        result = ascend(*words, env=shell)
        assert result.status == 0, result.stderr
        shown.append(result.stdout + result.stderr)
    assert [text for text in shown if "hush" in text or "VLLM_API_KEY" not in text] == []
    (tmp_path / "saved.yaml").write_text(shown[2])
    with pytest.raises(UsageError, match="where a secret was left out"):
        load_recipe(tmp_path / "saved.yaml")


def test_the_printed_recipe_plans_the_same_launch_as_the_script(tmp_path):
    (script := tmp_path / "start.sh").write_text(START)
    values, plan = ("--set", "local_ip=127.0.0.1"), ("serve", "--dry-run", "--json", "--soc", "910b3")
    missing = ascend(*plan, "--recipe", script)
    assert (missing.status, "Add --set local_ip=VALUE" in missing.stderr) == (2, True)
    printed = ascend("recipes", "--from", "-", *values, stdin=START, env={"PYTHONIOENCODING": "ascii"})
    (tmp_path / "start.yaml").write_text(printed.stdout)
    direct = ascend(*plan, "--recipe", script, *values)
    assert direct.json == ascend(*plan, "--recipe", tmp_path / "start.yaml").json
    assert (direct.json["env"]["HCCL_IF_IP"], "skipped `sysctl`" in direct.stderr) == ("127.0.0.1", True)
