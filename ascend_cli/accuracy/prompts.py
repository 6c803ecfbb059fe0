"""The bundled prompts, and the choice among them or the user's own."""

import random
from collections.abc import Mapping
from typing import Any

from ascend_cli.errors import UsageError
from ascend_cli.load.prompts import read_prompts
from ascend_cli.textfile import source_name

MOST_PROMPTS = 256

Texts = Mapping[str, Mapping[str, Any]]
"""By name: `{"prompt": text or token ids}` or `{"messages": [...]}`."""

# Openings to be continued, so that base and chat models both have something to say.
_ENGLISH = {
    "story": "The ferry was two hours late, and by the time it reached the island the baker had",
    "science": "Ice floats on water because",
    "arithmetic": "Question: A crate holds 14 jars. Mina fills 6 crates and has 5 jars left. How many jars "
    "has she?\nAnswer:",
    "python": 'def median(values):\n    """Return the middle value of a list."""\n',
    "sql": "-- The ten customers who spent most last month\nSELECT",
    "json": '{"city": "Lisbon", "country": "Portugal", "rivers": [',
    "recipe": "To make a plain lentil soup, first",
    "letter": "Dear Mr Okafor,\n\nThank you for sending the drawings. We have one worry about the",
    "history": "Before railways, the quickest way to send a message across a continent was",
    "dialogue": "Customer: My parcel says delivered, but it is not here.\nAgent:",
}
_CHINESE = {
    "story": "雨下了一整夜，天亮的时候，守桥的老人发现",
    "science": "天空之所以是蓝色的，是因为",
    "arithmetic": "问：一箱有十二个苹果，小林买了三箱，送出五个，还剩几个？\n答：",
    "python": "# 返回列表中出现次数最多的元素\ndef",
    "recipe": "做番茄炒蛋，第一步是",
    "travel": "第一次去成都，建议先",
    "notice": "通知：本周六上午机房停电检修，请各位同事",
    "translation": "中文：今天的会议改到下午三点。\nEnglish:",
}
# Short enough to be replayed by a graph that was captured for decoding.
_SHORT = {"en-hello": "Hello, my", "zh-hello": "你好，我"}
# Text that repeats itself gives an n-gram speculator something to propose.
REPEATING = "red, green, blue, red, green, blue, red, green, blue, red, green,"
# Many words can follow, so that a sampler has something to choose from.
OPEN_ENDED = "I like"


def choose_texts(seed: int, file: str | None = None) -> Texts:
    """The user's prompts, or eight of ours as the seed picks them."""
    if file is not None:
        return _read(file)
    dice = random.Random(seed)
    short = dice.choice(sorted(_SHORT))
    texts = {short: _SHORT[short], "en-repeating": REPEATING}
    for language, bundled in (("en", _ENGLISH), ("zh", _CHINESE)):
        texts |= {f"{language}-{name}": bundled[name] for name in dice.sample(sorted(bundled), 3)}
    return {name: {"prompt": text} for name, text in texts.items()}


def long_text(seed: int) -> str:
    """All of the bundled prompts, in an order of the seed's. Prompts of an exact length are cut from it."""
    parts = [*_ENGLISH.values(), *_CHINESE.values()]
    random.Random(seed).shuffle(parts)
    return "\n\n".join(parts)


def _read(file: str) -> Texts:
    requests = read_prompts(file)
    if len(requests) > MOST_PROMPTS:
        raise UsageError(
            f"{source_name(file)} holds {len(requests)} prompts, and accuracy takes {MOST_PROMPTS} at most.",
            "Keep the first ones. To score a whole data set, use --task.",
        )
    keys = ("prompt", "messages")
    return {
        request.name: {key: request.body[key] for key in keys if key in request.body} for request in requests
    }
