"""One text, in the forms in which people save and paste it."""

import gzip
import html
import json
import re

from rich.cells import cell_len


def _each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines()).encode()


def wrapped(text, width, trimmed=False):
    """Return the text as it is copied from a terminal of that width, which shows no colour codes."""
    rows = []
    for line in re.sub(r"\x1b\[[0-9;]*m", "", text).expandtabs().splitlines():
        rows.append("")
        used = 0
        for character in line:
            if used + cell_len(character) > width:
                rows.append("")
                used = 0
            rows[-1] += character
            used += cell_len(character)
    return "".join(f"{row.rstrip() if trimmed else row}\n" for row in rows)


_TITLE = "启动失败，日志如下：\n"

SAVED_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "gb18030": lambda text: (_TITLE + text).encode("gb18030"),
    "utf-16": lambda text: (_TITLE + text).replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-without-mark": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "fenced": lambda text: f"### Describe the bug\n\n<details>\n\n```text\n{text}\n```\n</details>".encode(),
    "quoted": _each_line(lambda line: f"> {line}"),
    "indented": _each_line(lambda line: f"    {line}  "),
    "double-spaced": _each_line(lambda line: f"{line}\n"),
    "coloured": _each_line(lambda line: f"\x1b[1;36m{line}\x1b[0m"),
    "no-break-spaces": _each_line(lambda line: line.replace("  ", "\xa0 ")),
    "html-escaped": _each_line(html.escape),
    "docker-timestamps": _each_line(lambda line: f"2026-03-01T08:13:15.407487123Z {line}"),
    "docker-compose": _each_line(lambda line: f"vllm-1  | {line}"),
    "kubernetes-cri": _each_line(lambda line: f"2026-03-01T08:13:15.4074+08:00 stderr F {line}"),
    "kubectl-prefix": _each_line(lambda line: f"[pod/vllm-7d9f/server] {line}"),
    "journald": _each_line(lambda line: f"Mar  1 08:13:15 node1 vllm[4242]: {line}"),
}
# Docker's own file, for logs only.
DOCKER_JSON = _each_line(
    lambda line: (
        json.dumps({"log": f"{line}\n", "stream": "stderr"}, separators=(",", ":"))
        .replace("<", "\\u003c")
        .replace(">", "\\u003e")
    )
)
