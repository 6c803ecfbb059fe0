"""Reading users' own prompts: text with one a line, JSON, or vLLM's request log. No prompt is changed."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ascend_cli.base import output
from ascend_cli.base.errors import UsageError
from ascend_cli.base.files import MOST_LEVELS, TOO_DEEP, is_too_deep
from ascend_cli.base.names import nearest
from ascend_cli.base.text import plain_line_ends, repair_json, source_name, stream_verbatim
from ascend_cli.client.request import Request
from ascend_cli.client.request_log import LOGGED_REQUEST, logged_requests

LARGEST_FILE = 64 << 20
DEFAULT_TOKENS = 128
ALWAYS_READ = 1000
"""This many prompts are read even if fewer are sent, so that a small file is checked and stored whole."""

_PROMPT_KEYS = ("prompt", "messages", "text", "question", "input", "instruction", "conversations")
_LENGTH_KEYS = ("max_tokens", "max_completion_tokens", "output_tokens", "output_len")
# Data sets carry ids, answers and labels too. Beside the prompt and its length, only these fields are sent.
_SAMPLING_KEYS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "stop", "stop_token_ids", "min_tokens", "ignore_eos"),
    *(
        "presence_penalty",
        "frequency_penalty",
        "repetition_penalty",
        "logit_bias",
        "logprobs",
        "top_logprobs",
    ),
    *("n", "echo", "tools", "tool_choice", "response_format", "structured_outputs", "chat_template_kwargs"),
    *("truncate_prompt_tokens", "skip_special_tokens", "priority", "reasoning_effort"),
)
_EMBEDDING_KEYS = ("encoding_format", "dimensions")
_POOLING_KEYS = (*_EMBEDDING_KEYS, "top_n", "truncate_prompt_tokens", "add_special_tokens", "priority")
_PAIRED_KEYS = (("query", "documents"), ("text_1", "text_2"))
_ADVICE = {
    "model": "Every request goes to one model: with --url, name it as MODEL.",
    "timestamp": "Requests are not sent at recorded times: set the pace with --rate or --concurrency.",
}
_MOST_KEYS_NAMED = 12
_WHOLE = ("max_tokens", "min_tokens", "top_k", "seed", "logprobs", "top_logprobs", "n")
_ROLES = {"human": "user", "gpt": "assistant"}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LOOKS_LIKE_JSON = re.compile(r'^\s*(?:\[\s*)?\{\s*["\'“]|\A\s*\[\s*(?:"|\{\s*$|$)|\A\s*\{\s*$', re.MULTILINE)
_BETWEEN = re.compile(r"[\s,]*")
_ARRAY_OF_RECORDS = re.compile(r'\[\s*(?:[{"]|\Z)')
_FORMS = 'Give one prompt a line, or JSON Lines such as {"prompt": "..."} or {"messages": [...]}.'


def read_prompts(
    source: str, needed: int | None = None, fits: Callable[[Request], bool] = lambda request: True
) -> tuple[Request, ...]:
    """Read a file's requests in order, and warn of the keys that are not sent.

    With `needed`, reading stops once that many requests that `fits` accepts have been found. Past the first
    `ALWAYS_READ`, the requests that it rejects are not kept.
    """
    name = source_name(source)
    requests: list[Request] = []
    unused: dict[str, None] = {}
    fitting = 0
    for number, (line, record) in enumerate(_records(source), 1):
        if needed and fitting >= needed and number > ALWAYS_READ:
            output.note(f"Read the first {number - 1} prompts of {name}, since only {needed} are sent.")
            break
        try:
            body, left_out = _read_record(record)
            request = Request.of(f"prompt-{number}", body, private=True)
        except ValueError as error:
            raise UsageError(f"{name}, line {line}, prompt {number}: {error}.", _FORMS) from None
        unused.update(dict.fromkeys(left_out))
        wanted = fits(request)
        fitting += wanted
        if wanted or not needed or number <= ALWAYS_READ:
            requests.append(request)
    if not requests:
        raise UsageError(f"{name} holds no prompt.", _FORMS)
    if unused:
        named = ", ".join(json.dumps(key[:40], ensure_ascii=False) for key in list(unused)[:_MOST_KEYS_NAMED])
        more = f" and {len(unused) - _MOST_KEYS_NAMED} more" if len(unused) > _MOST_KEYS_NAMED else ""
        advice = " ".join(sentence for key, sentence in _ADVICE.items() if key in unused)
        output.warn(f"These keys of {name} are not sent: {named}{more}.", advice)
    return tuple(requests)


def _records(source: str) -> Iterator[tuple[int, Any]]:
    """Yield each record with its line. The first block of the file tells its form."""
    name, rest = source_name(source), stream_verbatim(source, LARGEST_FILE)
    first = next(rest)
    blocks = itertools.chain([first], rest)
    head = "\n".join(repair_json(first[:65536]).strip().split("\n")[:5])
    if source.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES) or _LOOKS_LIKE_JSON.search(head):
        return _json_records(map(repair_json, blocks), name)
    lines = enumerate(
        (line for block in blocks for line in plain_line_ends(block).removesuffix("\n").split("\n")), 1
    )
    return logged_requests(lines, name) if LOGGED_REQUEST.search(first) else _text_records(lines, name)


def _text_records(lines: Iterable[tuple[int, str]], name: str) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        if LOGGED_REQUEST.search(line):
            raise UsageError(
                f"{name}, line {number}, is from vLLM's request log, but the lines before it are not.",
                "Keep only the logged requests: grep -E 'Received request|Request .* details' FILE",
            )
        if line.strip():
            yield number, line


def _json_records(blocks: Iterator[str], name: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with its line. A value may span lines. An array stands for its items."""
    decoder = json.JSONDecoder(parse_constant=_no_constant)
    text, at, line, in_array = "", 0, 1, False
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]  # It always matches.
        line += text.count("\n", at, start)
        if start == len(text):
            text, at = _read_more(blocks, 1), 0
            if text:
                continue
            if in_array:
                raise UsageError(f"{name}, line {line}, is not JSON: the array is not closed.", _FORMS)
            return
        if text[start] == "]" if in_array else _ARRAY_OF_RECORDS.match(text, start):
            at, in_array = start + 1, not in_array
            continue
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # The text is doubled each time, so that a long value is not parsed once for every block.
            if not text[error.pos :].strip() and (more := _read_more(blocks, len(text) - start)):
                text, at = text[start:] + more, 0
                continue
            line += text.count("\n", start, error.pos)
            raise UsageError(f"{name}, line {line}, is not JSON: {error.msg}.", _FORMS) from None
        except RecursionError:
            raise UsageError(f"{name}, line {line}: {TOO_DEEP}.", _FORMS) from None
        except ValueError as error:
            raise UsageError(f"{name}, line {line}, is not JSON: {error}.", _FORMS) from None
        if at - start > 2 * MOST_LEVELS and is_too_deep(value):
            raise UsageError(f"{name}, line {line}: {TOO_DEEP}.", _FORMS)
        for item in value if isinstance(value, list) and not in_array else [value]:
            yield line, item
        line += text.count("\n", start, at)


def _read_more(blocks: Iterator[str], least: int) -> str:
    """Return at least `least` more characters, or all that are left."""
    parts = []
    while least > 0 and (block := next(blocks, None)) is not None:
        parts.append(block)
        least -= len(block)
    return "".join(parts)


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is no JSON number")


def _read_record(record: Any) -> tuple[dict[str, Any], list[str]]:
    """Return the body to send, and the record's keys that have a value but are not used."""
    if isinstance(record, str):
        if not record:
            raise ValueError("it is empty")
        return {"prompt": record, "max_tokens": DEFAULT_TOKENS}, []
    if not isinstance(record, dict):
        raise ValueError("it is neither an object nor a string")
    # OpenAI's batch format and our own files of requests keep the request under "body".
    outer = {}
    if isinstance(record.get("body"), dict):
        outer, record = record, record["body"]
    if texts := _pooled_texts(record, str(outer.get("url"))):
        body = texts | {key: record[key] for key in _POOLING_KEYS if record.get(key) is not None}
        used = set(body)
    else:
        body, used = _generation_body(record)
    unused = [key for key, value in record.items() if key not in used and value not in (None, "")]
    return body, [*unused, *(key for key in outer if key not in ("body", "method", "url"))]


def _pooled_texts(record: dict[str, Any], url: str) -> dict[str, Any]:
    """Return the texts of a body for embeddings, rerank or score. Any other record has none.

    Data sets call a prompt "input" too. A lone text stays a prompt, which an embedding server gets as input.
    """
    if any(record.get(key) for key in _PROMPT_KEYS if key != "input"):
        return {}
    if given := record.get("input"):
        several = isinstance(given, list) and all(isinstance(item, str | list) for item in given)
        if not (several or url.endswith("/embeddings") or record.keys() & _EMBEDDING_KEYS):
            return {}
        keys: tuple[str, ...] = ("input",)
    else:
        keys = next((pair for pair in _PAIRED_KEYS if record.keys() & pair), ())
    for key in keys:
        if not record.get(key) or not isinstance(record[key], str | list | dict):
            together = f' ("{keys[0]}" and "{keys[1]}" go together)' if len(keys) > 1 else ""
            raise ValueError(f'"{key}" must be text or a list of texts{together}')
    return {key: record[key] for key in keys}


def _generation_body(record: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """Return the body for completions or chat, and the keys that it was made from."""
    key = next((key for key in _PROMPT_KEYS if record.get(key)), None)
    if key is None:
        near = next(
            (key for key in record if key not in _PROMPT_KEYS and nearest(key, _PROMPT_KEYS, 0.7)), None
        )
        raise ValueError(
            'it has no "prompt" or "messages", or that is empty'
            + (f' (is "{near}" misspelt?)' if near else "")
        )
    prompt = record[key]
    length_key = next((key for key in _LENGTH_KEYS if record.get(key) is not None), "max_tokens")
    used = {key, length_key, *_SAMPLING_KEYS}
    if key == "input" and isinstance(record.get("instruction"), str):
        prompt = f"{record['instruction']}\n{prompt}"
        used.add("instruction")
    body = _prompt_field(key, prompt) | {
        key: record[key] for key in _SAMPLING_KEYS if record.get(key) is not None
    }
    body["max_tokens"] = DEFAULT_TOKENS if record.get(length_key) is None else record[length_key]
    # pandas writes 5 as 5.0 in a column with gaps.
    body |= {
        key: int(value)
        for key, value in body.items()
        if key in _WHOLE and type(value) is float and value.is_integer()
    }
    if type(body["max_tokens"]) is not int or body["max_tokens"] < 1:
        raise ValueError(f"max_tokens must be a whole number above zero, not {body['max_tokens']!r}")
    for key in (
        "temperature",
        "top_p",
        "top_k",
        "presence_penalty",
        "frequency_penalty",
        "repetition_penalty",
    ):
        if not isinstance(body.get(key, 0), int | float):
            raise ValueError(f"{key} must be a number, not {body[key]!r}")
    if body.get("n", 1) != 1:
        raise ValueError("n must be 1; repeat the line for more")
    return body, used


def _prompt_field(key: str, prompt: Any) -> dict[str, Any]:
    listed = prompt if isinstance(prompt, list) else []
    if listed and all(isinstance(turn, dict) and "from" in turn and "value" in turn for turn in listed):
        listed = [
            {"role": _ROLES.get(str(turn["from"]), turn["from"]), "content": turn["value"]} for turn in listed
        ]
        while len(listed) > 1 and listed[-1]["role"] == "assistant":
            listed.pop()
    if listed and all(isinstance(turn, dict) and "role" in turn for turn in listed):
        return {"messages": listed}
    if key in ("messages", "conversations"):
        raise ValueError(f'"{key}" must be a list of objects with a role and content')
    if isinstance(prompt, str) or (listed and all(type(token) is int for token in listed)):
        return {"prompt": prompt}
    raise ValueError(f'"{key}" must be text or a list of token ids')
