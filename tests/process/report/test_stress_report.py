import json

from testkit.cli import ascend
from testkit.fake_server import fake_server
from testkit.html_page import Page


def test_a_users_prompt_is_text_in_the_page_and_absent_from_the_bug_report(tmp_path):
    prompt = "<script>x</script> [bold]our secret roadmap[/bold]"
    with fake_server(statuses={2: 500}) as server:
        lines = f"{json.dumps({'prompt': 'fine'})}\n{json.dumps({'prompt': prompt})}"
        arguments = ("--prompts", "-", "--concurrency", "1", "--out", tmp_path)
        done = ascend("stress", "--url", server.url, *arguments, stdin=lines)
    page, bug = Page((tmp_path / "report.html").read_text()), (tmp_path / "bug-report.md").read_text()
    assert prompt in done.stdout
    assert prompt in page.text
    assert "svg" in page.tags
    assert "script" not in page.tags
    assert all(link.startswith("#") for link in page.links)
    assert bug.startswith("# [Bug]: Server fails requests\n\n### Your current environment")
    assert "### 🐛 Describe the bug" in bug
    assert "HTTP 500" in bug
    assert "roadmap" not in bug
