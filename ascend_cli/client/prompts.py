"""Reading users' own prompts, from text with one a line or from JSON Lines. No prompt is ever changed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import nearest
from ascend_cli.base.text import plain_line_ends, read_verbatim, repair_json, source_name
from ascend_cli.client.request import Request

LARGEST_FILE = 64 << 20
DEFAULT_TOKENS = 128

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
_WHOLE = ("max_tokens", "min_tokens", "top_k", "seed", "logprobs", "top_logprobs", "n")
_ROLES = {"human": "user", "gpt": "assistant"}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LOOKS_LIKE_JSON = re.compile(r'^\s*(?:\[\s*)?\{\s*["\'“]|\A\s*\[\s*(?:"|\{\s*$|$)|\A\s*\{\s*$', re.MULTILINE)
_BETWEEN = re.compile(r"[\s,]*")
_FORMS = 'Give one prompt a line, or JSON Lines such as {"prompt": "..."} or {"messages": [...]}.'


def read_prompts(source: str) -> tuple[Request, ...]:
    text, name = read_verbatim(source, LARGEST_FILE), source_name(source)
    head = "\n".join(repair_json(text[:65536]).strip().split("\n")[:5])
    if source.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES) or _LOOKS_LIKE_JSON.search(head):
        records = _json_records(repair_json(text), name)
    else:
        lines = plain_line_ends(text).split("\n")
        records = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    requests: list[Request] = []
    for line, record in records:
        try:
            requests.append(Request.of(f"prompt-{len(requests) + 1}", _body(record), private=True))
        except ValueError as error:
            raise UsageError(f"{name}, line {line}, prompt {len(requests) + 1}: {error}.", _FORMS) from None
    if not requests:
        raise UsageError(f"{name} holds no prompt.", _FORMS)
    return tuple(requests)


def _json_records(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with its line. A value may span lines. An array stands for its items."""
    decoder, at, line = json.JSONDecoder(parse_constant=_no_constant), 0, 1
    while (start := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]  # It always matches.
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where = error.lineno if isinstance(error, json.JSONDecodeError) else line
            why = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise UsageError(f"{name}, line {where}, is not JSON: {why}.", _FORMS) from None
        yield from ((line, item) for item in (value if isinstance(value, list) else [value]))
        line += text.count("\n", start, at)


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is no JSON number")


def _body(record: Any) -> dict[str, Any]:
    if isinstance(record, str):
        record = {"prompt": record}
    if not isinstance(record, dict):
        raise ValueError("it is neither an object nor a string")
    # OpenAI's batch format and our own files of requests keep the request under "body".
    if isinstance(record.get("body"), dict):
        record = record["body"]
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
    if key == "input" and isinstance(record.get("instruction"), str):
        prompt = f"{record['instruction']}\n{prompt}"
    body = _prompt_field(key, prompt) | {
        key: record[key] for key in _SAMPLING_KEYS if record.get(key) is not None
    }
    body["max_tokens"] = next(
        (record[key] for key in _LENGTH_KEYS if record.get(key) is not None), DEFAULT_TOKENS
    )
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
    return body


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
