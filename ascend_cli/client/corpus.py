"""Text for generated prompts. Openings stop mid-sentence, so that any model has something to go on with."""

import random

OPENINGS = {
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
