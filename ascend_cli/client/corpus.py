"""Every prompt that `ascend` brings along: those of the load's mix, of the accuracy checks and of bisect.

Most stop in mid-sentence, so that base and chat models both have something to go on with. Seeds, stored
workloads and baselines depend on each text and on their order, so neither may change.
"""

import random

# Each prompt of the mix ends with one of these.
MIX_OPENINGS = {
    "english": (
        "The harbour was quiet that morning, until",
        "To bake a good loaf of bread, you first need to",
        "A cache makes a program faster because",
        "The three largest rivers in Asia are",
        "Dear colleagues, I am writing to explain why",
        "def merge(left, right):\n    result = []\n    while",
        "If a train covers 120 km in two hours, then in five hours it",
        "The main difference between a process and a thread is",
        "Long ago, in a village at the foot of a mountain, there lived",
        "Here are five things to pack for a winter walk: first,",
        "Plants turn sunlight into sugar by",
        "When the power came back, the engineers found that",
    ),
    "chinese": (
        "那天早晨港口十分安静，直到",
        "要做一碗好吃的面条，首先需要",
        "缓存能让程序变快，是因为",
        "亚洲最长的三条河流分别是",
        "各位同事，写这封信是想说明",
        "一列火车两小时行驶一百二十公里，那么五小时",
        "进程和线程的主要区别在于",
        "很久以前，山脚下的村子里住着",
        "冬天出门远足要带五样东西：第一，",
        "恢复供电以后，工程师们发现",
    ),
}

# `filler` lengthens the mix's prompts with these sentences.
_RECORDS = {
    "english": (
        "On day {a} the ferry carried {b} passengers and came back before dark. ",
        "Shelf {a} of the library holds {b} books, most of them about the sea. ",
        "The night shift replaced {a} fans and logged {b} warnings. ",
        "A farmer sold {a} baskets of pears and kept {b} for the winter. ",
        "Station {a} measured {b} millimetres of rain, less than the year before. ",
        "The choir met {a} times and learned {b} new songs. ",
        "Bridge {a} was closed for {b} hours while its cables were checked. ",
    ),
    "chinese": (
        "第{a}天，渡船载了{b}名乘客，天黑前就回来了。",
        "图书馆第{a}排书架上有{b}本书，大多与海洋有关。",
        "夜班更换了{a}台风扇，记录了{b}条告警。",
        "果农卖出{a}筐梨，留下{b}筐过冬。",
        "{a}号气象站测得降雨{b}毫米，比去年少。",
        "{a}号桥封闭了{b}小时，以便检查钢索。",
    ),
}

# `ascend accuracy` picks its prompts from these.
ACCURACY_ENGLISH = {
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
ACCURACY_CHINESE = {
    "story": "雨下了一整夜，天亮的时候，守桥的老人发现",
    "science": "天空之所以是蓝色的，是因为",
    "arithmetic": "问：一箱有十二个苹果，小林买了三箱，送出五个，还剩几个？\n答：",
    "python": "# 返回列表中出现次数最多的元素\ndef",
    "recipe": "做番茄炒蛋，第一步是",
    "travel": "第一次去成都，建议先",
    "notice": "通知：本周六上午机房停电检修，请各位同事",
    "translation": "中文：今天的会议改到下午三点。\nEnglish:",
}
# These prompts are short enough to be replayed by a graph that was captured for decoding.
ACCURACY_SHORT = {"en-hello": "Hello, my", "zh-hello": "你好，我"}
# Text that repeats itself gives an n-gram speculator something to propose.
REPEATING = "red, green, blue, red, green, blue, red, green, blue, red, green,"
# Many words can follow, so that a sampler has something to choose from.
OPEN_ENDED = "I like"

# Every trial of `ascend bisect` begins with these prompts.
BISECT_OPENINGS = ("The river ran past", "A list of tools:", "今天的天气", "def main():", "Once, long ago,")


def filler(rng: random.Random, language: str, size: int) -> str:
    """Varied sentences of at most `size` bytes in UTF-8."""
    sentences, used = [], 0
    while used < size:
        sentence = rng.choice(_RECORDS[language]).format(a=rng.randint(2, 99), b=rng.randint(2, 999))
        sentences.append(sentence)
        used += len(sentence.encode())
    return clip("".join(sentences), size)


def clip(text: str, size: int) -> str:
    return text.encode()[: max(size, 0)].decode(errors="ignore")
