import psutil
import pytest

from ascend_cli.hardware.detect import detect
from ascend_cli.hardware.host import Host, read_software
from testkit.cli import ascend
from testkit.npu_smi import BUSY, CARDS, table
from testkit.stand_in_host import CANN, stand_in_host


def detected(host):
    return detect(host.python, Host(host.env, host.root))


@pytest.mark.parametrize("family", CARDS)
def test_each_family_is_found_with_its_whole_name(tmp_path, family):
    result = ascend("soc", "--json", env=stand_in_host(tmp_path, family).env)
    found = result.json
    assert (found["schema"], found["family"], found["soc"]) == (1, family, CARDS[family].soc)
    assert len(found["chips"]) == 2 * CARDS[family].chips
    assert (result.status, found["supported"]) == ((1, False) if family == "910A" else (0, True))


def test_the_variable_applies_to_this_host_and_not_to_a_paste(tmp_path):
    env = {**stand_in_host(tmp_path, "A2").env, "ASCEND_RT_VISIBLE_DEVICES": "1"}
    assert "hides 1 of 2 chips" in ascend("soc", env=env).stdout
    assert len(ascend("soc", "-", "--json", env=env, stdin=table("A2", 8)).json["chips"]) == 8


def test_without_npu_smi_each_further_source_says_what_it_can(tmp_path):
    host = stand_in_host(tmp_path, "A3")
    host.remove("bin/npu-smi")
    found = detected(host)
    assert (found.source, found.soc.name, found.chips[3].memory_total_mb) == (
        "torch_npu",
        "Ascend910_9392",
        65536,
    )
    host.remove("site-packages/torch_npu")
    found = detected(host)
    assert (found.source, found.family, found.soc, len(found.chips)) == ("device nodes", "A3", None, 4)
    host.remove("dev/davinci[0-9]")
    found = detected(host)
    assert (found.source, found.family, found.chips) == ("sysfs", "A3", ())


def test_a_huawei_network_card_is_no_npu(tmp_path):
    host = stand_in_host(tmp_path, "A2", cards=1)
    host.remove("bin/npu-smi", "dev/davinci0")
    host.write("/sys/bus/pci/devices/0000:10:00.0/device", "0xa222\n")
    result = ascend("soc", env=host.env)
    assert result.status == 1
    assert "No NPU found" in result.stdout
    assert "--virtual" in result.stdout


def test_an_npu_smi_that_never_returns_is_ended(tmp_path):
    host = stand_in_host(tmp_path, "310P")
    host.npu_smi(hangs=True)
    result = ascend(
        "soc", "--json", "--python", host.python, env={**host.env, "ASCEND_CLI_PROBE_TIMEOUT": "2"}
    )
    assert "did not answer within 2.0 s" in result.json["npu_smi_error"]
    assert result.json["soc"] == "Ascend310P3"
    assert not psutil.pid_exists(int((tmp_path / "npu-smi.pid").read_text()))


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        (BUSY, 1, "-8020"),
        ("Health : OK", 3, "nothing here names its family"),
        ("hello", 2, "no npu-smi output"),
    ],
    ids=["busy", "no-name", "not-npu-smi"],
)
def test_pastes_that_name_no_chip(text, status, said):
    result = ascend("soc", "-", stdin=text)
    assert result.status == status
    assert said in result.stdout + result.stderr


def test_a_process_name_is_not_markup():
    assert "[red]py[/x]" in ascend("soc", "-", stdin=table("A2", holders=[(7, "[red]py[/x]", 9)])).stdout


def test_versions_come_from_the_files(tmp_path):
    host = stand_in_host(tmp_path, "A2")
    assert read_software(Host({}, host.root)).versions == {
        "driver": "25.5.1",
        "cann": "9.1.0",
        "nnal": "9.1.0",
    }
    host.remove(f"{CANN}/aarch64-linux")
    host.write(f"{CANN}/version.cfg", "runtime_installed_version=[7.6.0.1.220:8.0.0]\n")
    host.write("/usr/local/Ascend/driver/version.info", "Version=7.0\npackage_version=26.0.rc1\n")
    versions = read_software(Host(host.env, host.root)).versions
    assert (versions["cann"], versions["driver"]) == ("8.0.0", "26.0.rc1")
