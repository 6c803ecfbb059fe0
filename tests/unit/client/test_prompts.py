import json

import pytest

from ascend_cli.client.prompts import read_prompts
from ascend_cli.report.privacy import Scrubber

PROMPT = "  a\xa0b\u200bc\ufeff \x7f\u2028 ^[[1m d\xa0"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "line",
    [PROMPT, json.dumps({"prompt": PROMPT}, ensure_ascii=False, separators=(",", ":\xa0"))],
    ids=["text", "json"],
)
def test_a_prompt_is_sent_as_it_was_written(tmp_path, line, encoding):
    (path := tmp_path / "prompts").write_bytes(f"{line}\r\n{line}\r\n".encode(encoding))
    assert [request.body["prompt"] for request in read_prompts(str(path))] == [PROMPT, PROMPT]


def test_a_prompt_with_invisible_characters_is_kept_out_of_a_report():
    assert Scrubber(["my\xa0pri\u200bvate"])("saw my\xa0pri\u200bvate here") == "saw <prompt> here"
