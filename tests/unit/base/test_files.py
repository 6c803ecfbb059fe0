import json
from dataclasses import dataclass, replace

import pytest
from pydantic import BaseModel, ConfigDict

from ascend_cli.base.errors import UsageError
from ascend_cli.base.files import FileFormat, read_mapping

ODD = "a\xa0b\u200bc\ufeffd"


@dataclass(frozen=True)
class Stop:
    town: str
    minutes: int = 0


class Route(BaseModel):
    model_config = ConfigDict(extra="forbid")
    version: int
    stops: tuple[Stop, ...]
    detours: dict[str, Stop | None] = {}


def towns_to_stops(old):
    return {"stops": [{"town": town} for town in old["towns"]]}


ROUTE = FileFormat("route", 2, Route, "Draw it again.", migrations={1: towns_to_stops})


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return save


@pytest.mark.parametrize("syntax", ["json", "yaml"])
def test_an_old_file_is_migrated(saved, syntax):
    route = replace(ROUTE, syntax=syntax).load(saved('{"version": 1, "towns": ["Ulm"]}'))
    assert route == Route(version=2, stops=(Stop("Ulm"),))


def test_migrations_run_in_order_from_the_stated_version():
    steps = {n: lambda old, n=n: {"steps": [*old["steps"], n]} for n in (1, 2, 3)}
    counted = FileFormat("count", 4, dict, "", migrations=steps, version_key="schema")
    assert counted.parse({"schema": 2, "steps": []}, "it") == {"schema": 4, "steps": [2, 3]}
    assert counted.parse({"schema": 4, "steps": []}, "it") == {"schema": 4, "steps": []}


def test_a_newer_version_is_refused():
    with pytest.raises(UsageError) as caught:
        ROUTE.parse({"version": 3, "legs": []}, "line 1")
    assert caught.value.message == "line 1 is a route of version 3, and this ascend reads version 2."
    assert caught.value.fix == "Upgrade ascend-npu-cli."


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "is not a route"),
        ({}, "has no `version`"),
        ({"version": 0}, "of version 0"),
        ({"version": True}, "of version True"),
        ({"version": 1}, "not a valid route of version 1"),
        ({"version": 2, "stop": []}, r"Unknown key `stop`. Did you mean `stops`\? `stops` is missing"),
        ({"version": 2, "stops": [{"town": "a", "minute": 1}]}, "`stops.0.minute`. Did you mean `minutes`"),
        ({"version": 2, "stops": [], "detours": {"x": {"twon": "a"}}}, "Did you mean `town`"),
        ({"version": 2, "stops": "Ulm"}, "`stops` must be a list"),
        ({"version": 2, "stops": [{"town": 1}]}, "`stops.0.town`: Input should be a valid string."),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(UsageError, match=message):
        ROUTE.parse(data, "it")


def test_pasted_json_keeps_its_strings(saved):
    text = json.dumps({"version": 2, "stops": [{"town": f'"{ODD}'}]}, indent="\xa0", ensure_ascii=False)
    assert ROUTE.load(saved(f"```json\r\n\x1b[1m{text}\x1b[0m\r\n```\r\n")).stops[0].town == f'"{ODD}'


def test_pasted_yaml_keeps_its_values(saved):
    value = "a\xa0b\u200bc"
    text = f"\x1b[34mplain\x1b[0m:\xa0{value}\xa0\nlist:\n\xa0\xa0-\xa0'\xa0{value}'\nflow: [1,\xa02]\n"
    assert read_mapping(saved(text), "file") == {"plain": value, "list": [f"\xa0{value}"], "flow": [1, 2]}


def test_a_fence_inside_a_value_stays(saved):
    assert read_mapping(saved("fix: |\n  ```\n  a: 1\n  ```\n"), "file") == {"fix": "```\na: 1\n```\n"}


def test_yaml_keeps_what_an_engine_would_read_as_text(saved):
    read = read_mapping(saved("a: [010, 1:30, off, 2025-01-02, 1_0, 10, 0.5, true]"), "file")
    assert read == {"a": ["010", "1:30", "off", "2025-01-02", "1_0", 10, 0.5, True]}


def test_a_repeated_key_is_an_error(saved):
    with pytest.raises(UsageError, match=r"line 3.*`b` is given twice"):
        read_mapping(saved("a:\n  b: 1\n  b: 2\n"), "file")


def test_a_mistake_after_a_fence_in_a_value_is_reported(saved):
    with pytest.raises(UsageError, match="not valid YAML"):
        read_mapping(saved("fix: |\n  ```\n  a: 1\n  ```\nflags: [\n"), "file")


def test_aliases_of_a_long_string_are_refused(saved):
    with pytest.raises(UsageError, match="expands to more than"):
        read_mapping(saved(f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 15_000}]"), "file")


MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(150))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 100_000 + "]" * 100_000, "100 levels deep|nesting depth"),
        ("a:\n" + "- " * 100_000, "100 levels deep"),
        (CHAIN, "100 levels deep"),
        (MERGES, "expands to more than"),
    ],
    ids=["flow", "block", "aliases", "merges"],
)
def test_deep_or_heavily_merged_yaml_is_refused(saved, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_mapping(saved(text), "file")


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_json_is_refused(saved, depth):
    with pytest.raises(UsageError, match="100 levels deep"):
        ROUTE.load(saved('{"version": 2, "stops": ' + "[" * depth + "]" * depth + "}"))


def test_a_fenced_mapping_in_a_value_does_not_replace_the_file(saved):
    text = "model: a\ndescription: |\n  We used:\n  ```yaml\n  model: b\n  ```\nflags: {c: 1}\n"
    read = read_mapping(saved(text), "file")
    assert (read["model"], read["flags"]) == ("a", {"c": 1})
