"""Expanding a script's words as bash does: quotes, variables, arithmetic, splitting and file patterns."""

import codecs
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fnmatch import fnmatchcase

from ascend_cli.base.secrets import is_secret, remember
from ascend_cli.launch.options import NAME
from ascend_cli.launch.script.arithmetic import Arithmetic, NotComputed
from ascend_cli.launch.script.blanks import Blank, Blanks, is_known, marks_in
from ascend_cli.launch.script.placeholders import with_placeholders_filled
from ascend_cli.launch.script.state import ShellState, Value
from ascend_cli.launch.script.syntax import Node, Position, nodes_in

# Linux passes no longer argument or variable to a program.
_LONGEST_VALUE = 2**17
_LONGEST_MATCHED = 2**12
_MOST_FILES = 1000
_PASTED = re.compile("[\xa0\u3000\u200b\ufeff“”‘’]")
_BRACES = re.compile(r"\{[^{}]*(,|\.\.)")
_RANGE = re.compile(r"\{(0|[1-9][0-9]{0,2})\.\.(0|[1-9][0-9]{0,2})\}")
_PLAIN_ESCAPES = re.compile(r"""(?:[^\\]|\\[abfnrtv\\'"]|\\x[2-7][0-9a-fA-F])*""")
_TRIMS = ("#", "##", "%", "%%")


class Quoting(Enum):
    QUOTED = auto()
    BARE = auto()
    SPLIT = auto()
    """The result of an expansion outside quotes, which is split at white space."""
    BREAK = auto()
    """The end of a word inside "$@"."""


Piece = tuple[str, Quoting]


@dataclass(frozen=True)
class Word:
    text: str
    place: Position


@dataclass(frozen=True)
class Expander:
    state: ShellState
    blanks: Blanks
    output_of: Callable[[Node], str]
    """Gives the text of a command substitution."""
    remark: Callable[[Position, str], None]
    script: str
    testing: bool = False
    """In a test, a variable that is not set is empty, and a placeholder is only text."""

    def words(self, nodes: Iterable[Node]) -> list[Word]:
        words, size = [], 0
        for node in nodes:
            fields = self._fields(node)
            words += [Word(text, node["at"]) for text in fields]
            size += sum(len(text) + 1 for text in fields)
            self._limit(size, node["at"])
        return words

    def text(self, node: Node | None, assigned: bool = False) -> str:
        """Expands a word that is not split, such as the value of an assignment."""
        return "".join(text for text, _ in self._word(node, assigned)) if node else ""

    def input_text(self, redirections: Sequence[Node]) -> str | None:
        """The text of a here-string or a here-document, if that is a command's standard input."""
        last = next((r for r in reversed(redirections) if r["Op"].startswith("<")), None)
        if last is None or "N" in last or last["Op"] not in ("<<", "<<<"):
            return None
        if last["Op"] == "<<<":
            return self.text(last["Word"]) + "\n"
        verbatim = any(part["Type"] != "Lit" or "\\" in part["Value"] for part in last["Word"]["Parts"])
        texts = []
        for part in last.get("Hdoc", {}).get("Parts", ()):
            if part["Type"] != "Lit":
                texts += [text for text, _ in self._part(part, quoted=True)]
            else:
                text = part["Value"] if verbatim else re.sub(r"\\([$`\\])", r"\1", part["Value"])
                texts.append(self._literal(text, part["at"], False))
        return "".join(texts)

    def pattern(self, node: Node | None) -> str | None:
        """A word as a pattern of `fnmatch`, or None where `fnmatch` would read it otherwise than bash."""
        pieces = replace(self, testing=True)._word(node) if node else []
        pattern = _as_pattern(pieces)
        return None if re.search(r"\[[:^]|\\", pattern) or not is_known(pattern) else pattern

    def assign(self, name: str, value: Value) -> None:
        self.blanks.names.add(name)
        if name in self.blanks.supplied:
            supplied = self.blanks.supplied[name]
            value = supplied if isinstance(value, str) else tuple(supplied.split())
        elif isinstance(value, str):
            # PATH=/x:$PATH is right whether or not PATH is set.
            value = self.blanks.named(name, self.blanks.without_unset(value, name))
        if is_secret(name) and isinstance(value, str):
            remember([value])
        self.state.variables[name], self.state.changed[name] = value, None
        if self.state.export_all:
            self.state.exported.add(name)

    def read(self, name: str, place: Position) -> str:
        values = self._lookup(name, place)
        return values[0] if values else self._unset(name, place)

    def arithmetic(self, place: Position) -> Arithmetic:
        return Arithmetic(self.text, lambda name: self.read(name, place), self.assign)

    def compute(self, node: Node | None, place: Position) -> str:
        try:
            return str(self.arithmetic(place).value(node)) if node else "0"
        except NotComputed as failure:
            result = failure.marks or self.blanks.fill(Blank(place, "is arithmetic that cannot be computed"))
        for inner in nodes_in(node):
            if re.fullmatch(r"\+\+|--|(?:[-+*/%&|^]|<<|>>)?=", inner.get("Op", "")):
                self.assign(inner["X"].get("Parts", [{}])[0].get("Value", "_"), result)
        return result

    def _fields(self, node: Node) -> list[str]:
        parts = node.get("Parts", ())
        bare = "".join(re.sub(r"\\.", "", p["Value"]) if p["Type"] == "Lit" else "_" for p in parts)
        if found := _RANGE.fullmatch(bare):
            first, last = map(int, found.groups())
            step = 1 if first <= last else -1
            return [str(number) for number in range(first, last + step, step)]
        if (found := _BRACES.search(bare)) and "}" in bare[found.end() :]:
            reason = "has braces outside quotes, which bash makes into several words (quote JSON)"
            return self.blanks.fill(Blank(node["at"], reason)).split()
        fields: list[list[Piece]] = [[]]
        for text, quoting in self._word(node):
            if quoting is Quoting.BREAK:
                fields.append([])
            elif quoting is not Quoting.SPLIT:
                fields[-1].append((text, quoting))
            else:
                for number, part in enumerate(self._split(text, node["at"])):
                    fields += [[]] if number else []
                    fields[-1] += [(part, quoting)] if part else []
        return [text for pieces in fields if pieces for text in self._files(pieces)]

    def _split(self, text: str, place: Position) -> list[str]:
        separators = self.state.variables.get("IFS", " \t\n")
        if not isinstance(separators, str) or not is_known(separators) or set(separators.strip()) & set(text):
            return self.blanks.fill(Blank(place, "is split at an IFS of the script's own")).split(" ")
        spaces = "".join(letter for letter in separators if letter in " \t\n")
        return re.split(f"[{spaces}]+", text) if spaces else [text]

    def _files(self, pieces: Sequence[Piece]) -> list[str]:
        text = "".join(text for text, _ in pieces)
        if any(quoting is not Quoting.QUOTED and re.search(r"[*?[]", part) for part, quoting in pieces):
            found = glob.iglob(_as_pattern(pieces), root_dir=self.state.folder)  # noqa: PTH207
            return sorted(itertools.islice(found, _MOST_FILES)) or [text]
        return [text]

    def _word(self, node: Node, assigned: bool = False, quoting: Quoting = Quoting.BARE) -> list[Piece]:
        pieces: list[Piece] = []
        parts = node.get("Parts", ())
        size = 0
        for part in parts:
            if part["Type"] == "Lit" and quoting is not Quoting.QUOTED:
                more = list(self._bare(part, part is parts[0], part is parts[-1], assigned, quoting))
            else:
                more = self._part(part, quoting is Quoting.QUOTED, assigned and len(parts) == 1)
            pieces += more
            size += sum(len(text) + 1 for text, _ in more)
            self._limit(size, part["at"])
        return pieces

    def _bare(self, part: Node, first: bool, last: bool, assigned: bool, quoting: Quoting) -> Iterator[Piece]:
        written, place = part["Value"], part["at"]
        if (pasted := _PASTED.search(written)) and not self.testing:
            reason = f"has U+{ord(pasted[0]):04X} outside quotes, where a plain quote or space may be meant"
            yield self.blanks.fill(Blank(place, reason)), Quoting.SPLIT
            return
        # A tilde is the home folder at the start of a word, and after the = and each : of an assignment.
        label = re.match(rf"{NAME.pattern}=", written) if first and not assigned else None
        starts = [*(["^"] if first else []), *(["(?<=:)"] if assigned or label else [])]
        starts += [f"(?<=^{label[0]})"] if label else []
        tilde = (
            rf"(?:{'|'.join(starts) or '(?!)'})~[\w-]*(?=/{'|:' if assigned else ''}{'|$' if last else ''})"
        )
        for number, text in enumerate(re.split(rf"(\\.|{tilde})", written, flags=re.DOTALL)):
            if number % 2 == 0:
                yield from [(self._literal(text, place, None), quoting)] if text else []
            elif text.startswith("\\"):
                yield text[1:].strip("\n"), Quoting.QUOTED
            else:
                home = self.read("HOME", place) if text == "~" else os.path.expanduser(text)  # noqa: PTH111
                yield home, Quoting.QUOTED

    def _part(self, part: Node, quoted: bool, whole_value: bool = False) -> list[Piece]:
        kind, place = part["Type"], part["at"]
        expanded = Quoting.QUOTED if quoted else Quoting.SPLIT
        if kind == "Lit":
            text = re.sub(r'\\([$`"\\])', r"\1", part["Value"])
            return [(self._literal(text, place, whole_value), Quoting.QUOTED)]
        if kind == "DblQuoted":
            return (
                self._word(part, whole_value, Quoting.QUOTED) if part.get("Parts") else [("", Quoting.QUOTED)]
            )
        if kind == "ParamExp":
            return self._parameter(part, quoted)
        if kind == "ArithmExp":
            return [(self.compute(part.get("X"), place), expanded)]
        if kind == "CmdSubst":
            return [(self.output_of(part), expanded)]
        if kind == "SglQuoted":
            text = part.get("Value", "")
            if part.get("Dollar") and _PLAIN_ESCAPES.fullmatch(text):
                text = codecs.decode(text.encode("ascii", "backslashreplace"), "unicode_escape")
                return [(self._literal(text, place, whole_value), Quoting.QUOTED)]
            if not part.get("Dollar") and not (quoted and re.search(r'[$`"\\]', text)):
                text = self._literal(text, place, whole_value)
                # Single quotes are ordinary characters in the default value of "${NAME:-'text'}".
                return [(f"'{text}'" if quoted else text, Quoting.QUOTED)]
        return [(self._unread(place), expanded)]

    def _literal(self, text: str, place: Position, whole_value: bool | None) -> str:
        return text if self.testing else with_placeholders_filled(text, place, whole_value, self.blanks)

    def _parameter(self, part: Node, quoted: bool) -> list[Piece]:
        name, place = part.get("Param", {}).get("Value", ""), part["at"]
        expanded = Quoting.QUOTED if quoted else Quoting.SPLIT
        index = self.text(part["Index"]) if part.get("Index", {}).get("Type") == "Word" else ""
        every = name if name in ("@", "*") else index if index in ("@", "*") else ""
        if not name or part.get("Excl") or (every and (part.get("Slice") or part.get("Repl"))):
            return [(self._unread(place), expanded)]
        values = self._lookup(name, place)
        if not every and values:
            number = self.compute(part.get("Index"), place)
            if not re.fullmatch(r"-?[0-9]+", number):
                return [(number, expanded)]
            values = values[int(number) :][:1]
        if part.get("Length"):
            length = len(values or ()) if every else len(text := self._one(name, values, place))
            return [((marks_in(*values or ()) if every else marks_in(text)) or str(length), expanded)]

        op, word = part.get("Exp", {}).get("Op", ""), part.get("Exp", {}).get("Word", {})
        if op.removeprefix(":") in ("-", "=", "+", "?"):
            text = self.blanks.without_unset(" ".join(values or ()))
            if marks_in(text) == text != "":
                return [(text, expanded)]
            is_set = bool(text) if op.startswith(":") else bool(values)
            if not is_set and op.endswith("?"):
                return [
                    (self.blanks.fill(Blank(place, "is not set, and the script requires it", name)), expanded)
                ]
            if not is_set and name.isdecimal() and self.state.shifted is not None:
                self.remark(place, f"argument {name} is not given, so its default applies")
            if is_set == op.endswith("+"):
                default = self._word(word, quoting=expanded)
                if op.endswith("="):
                    self.assign(name, "".join(text for text, _ in default))
                    return [(self.read(name, place), expanded)]
                return [("", expanded), *default]
            if not is_set:
                return [("", expanded)]
        elif every and op:
            return [(self._unread(place), expanded)]
        elif not every:
            return [(self._edited(self._one(name, values, place), part), expanded)]
        if not (quoted and every == "@"):
            return [(" ".join(values or ()), expanded)]
        return [piece for value in values or () for piece in ((" ", Quoting.BREAK), (value, expanded))][1:]

    def _one(self, name: str, values: Sequence[str] | None, place: Position) -> str:
        return values[0] if values else self._unset(name, place) if values is None else ""

    def _edited(self, text: str, part: Node) -> str:
        """Applies the operators that cut or change a value."""
        op, place = part.get("Exp", {}).get("Op"), part["at"]
        word, cut, change = part.get("Exp", {}).get("Word"), part.get("Slice"), part.get("Repl")
        if not op and cut is None and change is None:
            return text
        if not is_known(text):
            return marks_in(text)
        if op in ("^^", ",,") and not word and text.isascii():
            return text.upper() if op == "^^" else text.lower()
        if op in _TRIMS and len(text) <= _LONGEST_MATCHED and (pattern := self.pattern(word)) is not None:
            sizes = range(len(text), -1, -1) if len(op) == 2 else range(len(text) + 1)
            for size in sizes:
                at = size if op[0] == "#" else len(text) - size
                gone, left = (text[:at], text[at:]) if op[0] == "#" else (text[at:], text[:at])
                if fnmatchcase(gone, pattern):
                    return left
            return text
        if change and re.fullmatch(r"[^*?[#%][^*?[]*", old := self.pattern(change.get("Orig")) or ""):
            if "&" not in (new := self.text(change.get("With"))):
                self._limit(text.count(old) * len(new), place)
                return text.replace(old, new, -1 if change.get("All") else 1)
        elif cut:
            start = self.compute(cut.get("Offset"), place)
            length = self.compute(cut["Length"], place) if "Length" in cut else str(len(text))
            if all(re.fullmatch(r"-?[0-9]+", number) for number in (start, length)):
                return text[int(start) :][: int(length)] if -int(start) <= len(text) else ""
        return self._unread(place)

    def _lookup(self, name: str, place: Position) -> Sequence[str] | None:
        """A parameter's values, or None if it is not set."""
        state = self.state
        if name == "0" or name == "BASH_SOURCE":
            return [self.script if name == "0" else place.file]
        if name in ("@", "*", "#"):
            if state.shifted is not None:
                self.blanks.names.update(filter(str.isdecimal, self.blanks.supplied))
                if not state.arguments and not state.shifted:
                    self.remark(place, "the script is read with no arguments (give them with --set 1=VALUE)")
            return [str(len(state.arguments))] if name == "#" else state.arguments
        if name.isdecimal():
            self.blanks.names.add(str(int(name) + (state.shifted or 0)))
            return state.arguments[int(name) - 1 :][:1] or None
        if not NAME.fullmatch(name) or name in ("RANDOM", "SECONDS", "BASHPID", "PPID"):
            return [self.blanks.fill(Blank(place, f"is ${name}, which is known only while the script runs"))]
        self.blanks.names.add(name)
        value = state.variables.get(name)
        if name in self.blanks.supplied and name not in state.changed:
            value = self.blanks.supplied[name]
        elif value and name in state.exported and name not in state.changed and name not in ("PWD", "HOME"):
            self.remark(place, f"${name} is taken from this shell")
        if isinstance(value, str):
            return [self.blanks.without_unset(value) if self.testing else value]
        return value

    def _unset(self, name: str, place: Position) -> str:
        if name.isdecimal():
            if self.state.shifted is None:
                return ""
            number = str(int(name) + self.state.shifted)
            return self.blanks.fill(Blank(place, "is an argument of the script", number))
        return "" if self.testing else self.blanks.fill(Blank(place, "is not set", name, unset=True))

    def _unread(self, place: Position) -> str:
        return self.blanks.fill(Blank(place, "is an expansion of a kind that is not read"))

    def _limit(self, size: int, place: Position) -> None:
        if size > _LONGEST_VALUE:
            raise place.error(f"this expands to more than {_LONGEST_VALUE} characters.", "Shorten it.")


def _as_pattern(pieces: Iterable[Piece]) -> str:
    """A backslash that a variable brings into a pattern quotes the next character."""
    return "".join(
        glob.escape(text)
        if quoting is Quoting.QUOTED
        else re.sub(r"\\(.)", lambda m: glob.escape(m[1]), text)
        for text, quoting in pieces
    )
