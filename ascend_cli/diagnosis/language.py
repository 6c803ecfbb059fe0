"""The languages of advice."""

import os
import re
from enum import Enum

from ascend_cli.names import choose


class Language(str, Enum):
    EN = "en"
    ZH = "zh"


_NAMES = {"en": Language.EN, "zh": Language.ZH, "english": Language.EN, "chinese": Language.ZH}
_ALSO = {"cn": Language.ZH, "中文": Language.ZH}


def choose_language(typed: str | None = None) -> Language:
    """The language that `--lang` names, else the locale's."""
    if typed is not None:
        name = re.split(r"[-_.]", typed)[0]
        return _ALSO.get(name.lower()) or choose(name, _NAMES, "language")
    names = (os.environ.get(variable) for variable in ("LC_ALL", "LC_MESSAGES", "LANG"))
    return Language.ZH if next(filter(None, names), "").lower().startswith("zh") else Language.EN
