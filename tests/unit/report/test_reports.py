"""Users' text stays text, and what is private stays out of the bug report."""

import getpass
import io
import socket

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from ascend_cli.client.mix import ServerLimits
from ascend_cli.client.workload import Workload
from ascend_cli.monitor.outcome import Evidence, Failure, Outcome, Verdict
from ascend_cli.monitor.report import for_terminal
from ascend_cli.report.document import (
    Bullets,
    Code,
    Document,
    Facts,
    Paragraph,
    Plot,
    Section,
    Series,
    Table,
    Tone,
)
from ascend_cli.report.html import draw, render_html
from ascend_cli.report.markdown import render_bug_report
from ascend_cli.report.privacy import Scrubber
from ascend_cli.report.terminal import print_document
from testkit.html_page import Page

MARKUP = "</pre></details><script>x</script> [bold]a[/] ``` | *b* [c](d) <img src=x> {{ 7 }} &amp;"


def document(text):
    blocks = [Paragraph(text), Bullets([text]), Facts({"name": text}), Table(["head"], [[text]]), Code(text)]
    return Document("stress", "hang", Tone.BAD, text, [Section("All", [*blocks, Code(text, title=text)])])


def test_markup_stays_text_in_html():
    page = Page(render_html(document(MARKUP)))
    assert page.tags == Page(render_html(document("plain"))).tags
    assert page.text.count(MARKUP) == 8


def test_markup_stays_text_in_markdown():
    def rendered(text):
        report = render_bug_report("title", document(text), "", str)
        return Page(MarkdownIt().enable("table").render(report))

    assert rendered(MARKUP).tags == rendered("plain").tags
    assert rendered(MARKUP).text.count(MARKUP) == 8


def test_markup_and_escape_codes_stay_text_on_a_terminal():
    console = Console(file=io.StringIO(), width=200)
    print_document(console, document(f"{MARKUP}\x1b[2J\x1b]0;title\x07\x9b"))
    assert console.file.getvalue().count(MARKUP) == 6
    assert not set(console.file.getvalue()) & set("\x1b\x07\x9b")


def test_a_bug_report_fits_an_issue():
    logs = [Code(f"first\n{'line' * 9000}\nlast", title=str(n)) for n in range(12)]
    report = render_bug_report(
        "t", Document("stress", "hang", Tone.BAD, "", [Section("Logs", logs)]), "", str
    )
    assert len(report) < 65_536
    assert report.count("first\n") == report.count("\nlast") == 12


@pytest.mark.parametrize("points", [[], [(0, 0)], [(1, -3.5), (2, float("nan")), (1e5, 1e-9)]])
def test_any_points_are_drawn_inside_the_box(points):
    drawing = draw(Plot("", "", [Series("", points)]))
    left, top, right, bottom = drawing.box
    assert len(drawing.y_ticks) >= 2
    assert all(left <= x <= right and top <= y <= bottom for x, y in drawing.lines[0][1])


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        (
            "tcp://10.1.2.3:29500 to 10.1.2.4, 10.1.2.3.",
            "tcp://<address-1>:29500 to <address-2>, <address-1>.",
        ),
        ("[fd00::1:2]:80 at 3c:ec:ef:01:02:03", "[<address-2>]:80 at <address-1>"),
        ("http://llm.corp.example/v1 on npu-node-7", "http://<address-1>/v1 on <address-2>"),
        ("/home/li.wei/m by wei@corp.example, as mallory", "/home/<user>/m by <user>, as <user>"),
        ("--api-key abcdef123456", "--api-key <redacted>"),
        (
            "prompt: 'my \\'plan\\'', prompt_token_ids: [1, 2, 3], n=1",
            "prompt: <prompt>, prompt_token_ids: <prompt>, n=1",
        ),
        ("got 'the merger with Acme closes\\non Friday at no'...", "got '<prompt>'..."),
        ("error in 机密计划 here", "error in <prompt> here"),
    ],
)
def test_private_things_are_removed(monkeypatch, text, scrubbed):
    monkeypatch.setattr(getpass, "getuser", lambda: "mallory")
    monkeypatch.setattr(socket, "gethostname", lambda: "npu-node-7")
    assert (
        Scrubber(["Say that the merger with Acme closes\non Friday at noon.", "机密计划"])(text) == scrubbed
    )


@pytest.mark.parametrize(
    "text",
    [
        "| npu-smi 23.0.2.1    Version: 23.0.2.1 | 0000:C1:00.0 | 11:05:59",
        "aten::add ace::face 2.10.0.post4 http://127.0.0.1:8000 --host 0.0.0.0",
        "https://github.com/vllm-project/vllm-ascend/pull/8017 prompt_token_ids_len=12",
    ],
)
def test_what_a_maintainer_needs_is_kept(text):
    assert Scrubber()(text) == text


@pytest.mark.parametrize(
    ("workload", "replays"), [(Workload(shape=ServerLimits()), False), (Workload(seed=7), True)]
)
def test_the_bisect_line_brings_the_load_that_provoked_the_failure(tmp_path, workload, replays):
    failure, held = Failure(Verdict.HANG, "no_progress", ""), Evidence(target=("m", "--", "-tp", "2"))
    shown = for_terminal(Outcome(failure, workload=workload, evidence=held, folder=tmp_path), "stress")
    [line] = [block.text for part in shown.sections if part.title == "Next" for block in part.blocks[-1:]]
    assert line == f"ascend bisect {f'--replay {tmp_path}/workload.json ' * replays}m -- -tp 2"
