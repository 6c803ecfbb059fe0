"""Following a script's statements in their order, up to each command that starts vLLM.

Where it is not known which branch bash would take, both are followed, and `merged` turns what differs into
blanks. The state is None while no branch is left, as after `exit`.
"""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.options import NAME
from ascend_cli.launch.script import conditions, programs
from ascend_cli.launch.script.blanks import Blank, Blanks, is_known, marks_in
from ascend_cli.launch.script.commands import STATE_COMMANDS, folder_named, forget_variables, split_into_array
from ascend_cli.launch.script.programs import NestedScript, ServeCall
from ascend_cli.launch.script.state import ShellState, Status, Value, merged
from ascend_cli.launch.script.syntax import Node, Position, parse, read_script
from ascend_cli.launch.script.words import Expander, Word

_MOST_STEPS, _MOST_NESTED_SCRIPTS = 20_000, 50
# These prepare a whole shell, in ways that only running them can tell.
_PREPARES_SHELL = re.compile(r"activate|conda\.sh|\.?(?:bashrc|bash_profile|profile)")
_OF_CANN = re.compile(r"/(?:ascend|cann[^/]*|atb|vendors)/", re.IGNORECASE)
_SET_ENV = re.compile(r"set_?env\.(?:ba)?sh")
_WITHOUT_EFFECT = (":", "true", "echo", "printf", "sleep", "wait", "trap")
_READS_INPUT = ("read", "mapfile", "readarray", "getopts")


@dataclass
class _Scope:
    """A loop, a function or a sourced file, with the states in which branches jumped out of it."""

    jumps: tuple[str, ...]
    states: list[ShellState | None] = field(default_factory=list)
    why: str = ""
    shadowed: dict[str, tuple[Value | None, bool]] = field(default_factory=dict)


class ShellReader:
    def __init__(self, state: ShellState, blanks: Blanks, script: str) -> None:
        self.calls: list[ServeCall] = []
        self.remarks: dict[str, Position] = {}
        self.obstacles: list[UsageError] = []
        """What may have kept the script from starting vLLM."""
        self.written: dict[str, Position] = {}
        """The files that the script redirects output to."""
        self._state: ShellState | None = state
        self._blanks, self._script = blanks, script
        self._scopes: list[_Scope] = []
        self._doubts: list[str] = []
        self._steps = self._nested = self._commands_substituted = 0
        self._output: list[str] | None = None
        self._last_call: ServeCall | None = None

    def follow(self, statements: Iterable[Node]) -> Status:
        status: Status = True
        for statement in statements:
            if self._state:
                status = self._statement(statement)
        return status

    def remark(self, place: Position, text: str) -> None:
        self.remarks.setdefault(text, place)

    @property
    def _expander(self) -> Expander:
        assert self._state
        return Expander(self._state, self._blanks, self._output_of, self.remark, self._script)

    @property
    def _tester(self) -> Expander:
        return replace(self._expander, testing=True)

    def _statement(self, statement: Node) -> Status:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise statement["at"].error(
                f"the script takes more than {_MOST_STEPS} steps.", "Shorten its loops."
            )
        for redirection in statement.get("Redirs", ()):
            if redirection["Op"] in (">", ">>", ">|"):
                self._writes(self._expander.text(redirection["Word"]), statement["at"])
        with self._subshell() if statement.get("Background") else contextlib.nullcontext():
            status = (
                self._command(statement["Cmd"], statement.get("Redirs", ())) if "Cmd" in statement else True
            )
        if statement.get("Background"):
            return True
        return conditions.negated(status) if statement.get("Negated") else status

    def _command(self, node: Node, redirections: Sequence[Node]) -> Status:
        place = node["at"]
        match node["Type"]:
            case "CallExpr":
                return self._simple(node, redirections)
            case "DeclClause":
                self._declare(node["Variant"]["Value"], node.get("Args", ()))
            case "Block":
                return self.follow(node.get("Stmts", ()))
            case "Subshell":
                with self._subshell():
                    return self.follow(node.get("Stmts", ()))
            case "TimeClause":
                return self.follow([node["Stmt"]] if "Stmt" in node else [])
            case "BinaryCmd":
                return self._binary(node)
            case "IfClause":
                return self._if(node)
            case "CaseClause":
                return self._case(self._tester.text(node["Word"]), node.get("Items", ()))
            case "ForClause":
                return self._for(node)
            case "WhileClause":
                wanted = conditions.negated if node.get("Until") else lambda status: status
                return self._loop(lambda: wanted(self.follow(node["Cond"])), node.get("Do", ()))
            case "FuncDecl":
                self._expander.state.functions[node["Name"]["Value"]] = node["Body"]
            case "TestClause":
                return conditions.double_brackets(self._tester, node["X"])
            case "ArithmCmd" | "LetClause":
                return [self._is_nonzero(item, place) for item in node.get("Exprs") or [node.get("X")]][-1]
            case _:
                raise place.error(
                    "this kind of statement is not read.", "Leave it out of a copy of the script."
                )
        return True

    def _is_nonzero(self, expression: Node | None, place: Position) -> Status:
        value = self._tester.compute(expression, place)
        return marks_in(value) or value != "0"

    def _binary(self, node: Node) -> Status:
        op = node["Op"]
        if op not in ("&&", "||"):
            for side in "XY":
                with self._subshell():
                    self._statement(node[side])
            return conditions.undecided(self._expander, node["at"], "the result of a pipeline")
        left = self._statement(node["X"])
        goes_on = left if op == "&&" else conditions.negated(left)
        right = self._branch(goes_on, lambda: self._statement(node["Y"]), lambda: left)
        return right if isinstance(left, bool) else conditions.joined(op, left, right)

    def _if(self, node: Node) -> Status:
        return self._branch(
            self.follow(node.get("Cond", ())),
            lambda: self.follow(node.get("Then", ())),
            lambda: self._if(node["Else"]) if "Else" in node else True,
        )

    def _case(self, text: str, items: Sequence[Node]) -> Status:
        if not items:
            return True
        item, tester = items[0], self._tester
        if item.get("Op", ";;") != ";;":
            raise item["at"].error(f"{item['Op']} in a case is not read.", "End each case with ;; in a copy.")
        tests = (tester.pattern(p) == "*" or conditions.matches(tester, text, p) for p in item["Patterns"])
        return self._branch(
            functools.reduce(functools.partial(conditions.joined, "||"), tests),
            lambda: self.follow(item.get("Stmts", ())),
            lambda: self._case(text, items[1:]),
        )

    def _branch(
        self, condition: Status, then: Callable[[], Status], otherwise: Callable[[], Status]
    ) -> Status:
        if not self._state:
            return True
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        before, ends, statuses = self._state, [], []
        self._doubts.append(condition)
        for branch in (then, otherwise):
            self._state = before.copy()
            statuses.append(branch())
            ends.append(self._state)
        self._doubts.pop()
        self._state = merged(ends, condition, self._blanks)
        return statuses[0] if statuses[0] == statuses[1] else condition

    def _for(self, node: Node) -> Status:
        loop, place, body = node["Loop"], node["at"], node.get("Do", ())
        if loop["Type"] == "CStyleLoop":
            self._tester.compute(loop.get("Init"), place)
            return self._loop(
                lambda: self._is_nonzero(loop["Cond"], place) if "Cond" in loop else True,
                body,
                lambda: self._tester.compute(loop.get("Post"), place),
            )
        expander = self._expander
        listed = [word.text for word in expander.words(loop.get("Items", ()))]
        items = listed if "InPos" in loop else list(expander.state.arguments)
        marks = marks_in(*items)
        if node.get("Select"):
            marks = self._blanks.mark(Blank(place, "is chosen while the script runs"))
        left = iter(items)

        def take() -> Status:
            if (item := marks or next(left, None)) is None:
                return False
            self._expander.assign(loop["Name"]["Value"], item)
            return marks or True

        return self._loop(take, body, counted=not marks)

    def _loop(
        self,
        condition: Callable[[], Status],
        body: Sequence[Node],
        step: Callable[[], object] = str,
        counted: bool = False,
    ) -> Status:
        """Follows a loop until its condition fails, or until another round would change nothing."""
        last: Status = True
        with self._scope("break") as loop:
            while self._state:
                before = self._state.copy()
                if (status := condition()) is False or not self._state:
                    break
                if isinstance(status, str):
                    loop.states.append(self._state.copy())
                    loop.why += status
                with self._scope("continue") as this_round:
                    last = self.follow(body)
                last = marks_in(this_round.why) or last
                if self._state:
                    step()
                if self._state and loop.why and not counted:
                    self._state = merged([before, self._state], marks_in(loop.why), self._blanks)
                if self._state == before and not counted:
                    self._state = self._state if loop.states else None
                    break
        return marks_in(loop.why) or last

    @contextlib.contextmanager
    def _scope(self, *jumps: str) -> Iterator[_Scope]:
        scope = _Scope(jumps)
        self._scopes.append(scope)
        yield scope
        self._scopes.pop()
        self._state = merged([*scope.states, self._state], marks_in(scope.why), self._blanks)

    @contextlib.contextmanager
    def _subshell(self, state: ShellState | None = None) -> Iterator[None]:
        before, scopes = self._expander.state, self._scopes
        self._state, self._scopes = state or before.copy(), []
        yield
        self._state, self._scopes = before, scopes

    def _output_of(self, node: Node) -> str:
        """The output of `$(...)` is known where its commands only name a folder or give a here-document."""
        outer, self._output = self._output, []
        with self._subshell():
            status = self.follow(node.get("Stmts", ()))
        lines, self._output = self._output, outer
        redirections = [r for statement in node.get("Stmts", ()) for r in statement.get("Redirs", ())]
        redirected = any(r.get("N", {}).get("Value") != "2" and r["Op"] != "<<" for r in redirections)
        if status is not True or redirected or any(not is_known(line) for line in lines):
            self._commands_substituted += 1
            return self._blanks.fill(Blank(node["at"], "is the output of a command"))
        return "".join(lines).rstrip("\n")

    def _assign(self, assignment: Node) -> None:
        expander, name = self._expander, assignment["Name"]["Value"]
        elements = assignment.get("Array", {}).get("Elems", ())
        before = expander.state.variables.get(name) if assignment.get("Append") else None
        listed = before if isinstance(before, tuple) else (before,) if before else ()
        value: Value
        if "Index" in assignment or any("Index" in element for element in elements):
            value = self._blanks.mark(Blank(assignment["at"], "is an array with indexes, which is not read"))
        elif "Array" in assignment:
            value = (*listed, *(word.text for word in expander.words(e["Value"] for e in elements)))
        else:
            value = "".join(listed[:1]) + expander.text(assignment.get("Value"), assigned=True)
            value = (value, *listed[1:]) if isinstance(before, tuple) else value
        expander.assign(name, value)

    def _declare(self, command: str, arguments: Sequence[Node]) -> None:
        """All values are expanded before the first is assigned, so `export A=1 B=$A` gives B the old A."""
        state, options = self._expander.state, ""
        values: dict[str, Value | None] = {}
        for argument in arguments:
            if "Name" in argument:
                name = argument["Name"]["Value"]
                with self._subshell():
                    if not argument.get("Naked"):
                        self._assign(argument)
                    values[name] = None if argument.get("Naked") else self._expander.state.variables[name]
                continue
            for word in self._expander.words([argument["Value"]]):
                name, equals, text = word.text.partition("=")
                if not is_known(name):
                    state.needs += marks_in(name)
                elif name.startswith("-"):
                    options += name[1:]
                elif NAME.fullmatch(name):
                    values[name] = text if equals else None
                else:
                    fix = "Write NAME=VALUE with no space around the =, and quote a value that has spaces."
                    raise word.place.error(f"{command} is given a word that is no variable's name.", fix)
        function = next((scope for scope in reversed(self._scopes) if "local" in scope.jumps), None)
        for name, value in values.items() if not set(options) & set("fFp") else ():
            if function and command in ("local", "declare", "typeset") and "g" not in options:
                function.shadowed.setdefault(name, (state.variables.pop(name, None), name in state.exported))
            if set(options) & set("Ailu" if command == "export" else "Ailun"):
                value = self._blanks.mark(Blank(arguments[0]["at"], f"is declared with -{options}"))
            if value is not None:
                self._expander.assign(name, value)
            if command == "export" and "n" in options:
                state.exported.discard(name)
            elif command == "export" or "x" in options:
                state.exported.add(name)
                if name in self._blanks.supplied:
                    self._expander.assign(name, "")
                state.changed |= {name: None} if name in state.variables else {}

    def _simple(self, node: Node, redirections: Sequence[Node]) -> Status:
        arguments, assignments = node.get("Args", ()), node.get("Assigns", ())
        testing = bool(arguments) and arguments[0]["Parts"][0].get("Value") in ("[", "test")
        words = (self._tester if testing else self._expander).words(arguments)
        last_call, self._last_call = self._last_call, None
        if (
            words
            and last_call
            and (words[0].text.lstrip().startswith(("-", "{")) or not words[0].text.strip())
        ):
            raise node["at"].error(
                f"bash takes this for a new command, since that of vLLM ends at line {last_call.end.line}.",
                "End each of its lines but the last with a backslash, with no space or comment after it.",
            )
        if not words:
            substituted = self._commands_substituted
            for assignment in assignments:
                self._assign(assignment)
            # A line of assignments has the status of the commands that it substitutes.
            known = self._commands_substituted == substituted
            return known or conditions.undecided(self._expander, node["at"], "a command's result")
        given = self._expander.input_text(redirections) if words[0].text in ("cat", "read") else None
        names = [assignment["Name"]["Value"] for assignment in assignments]
        state = self._expander.state
        shadowed = {name: (state.variables.get(name), name in state.exported) for name in names}
        was_changed = set(state.changed)
        for assignment in assignments:
            self._assign(assignment)
        state.exported.update(names)
        status = self._run(words, given)
        self._restore(shadowed, was_changed)
        return status

    def _restore(self, shadowed: dict[str, tuple[Value | None, bool]], was_changed: set[str]) -> None:
        if not (state := self._state):
            return
        for name, (value, exported) in shadowed.items():
            state.variables.pop(name, None)
            state.variables |= {} if value is None else {name: value}
            (state.exported.add if exported else state.exported.discard)(name)
            if name not in was_changed:
                state.changed.pop(name, None)

    def _run(self, words: Sequence[Word], given: str | None) -> Status:
        """`given` is the command's standard input, where the script states it."""
        state, place = self._expander.state, words[0].place
        name, *rest = (word.text for word in words)
        if name in state.functions:
            return self._call(name, rest, place)
        if self._output is not None and name not in ("cd", "[", "test"):
            folder = folder_named(name, rest, state)
            printed = given if [name, *rest] == ["cat"] else folder and f"{folder}\n"
            self._output.append(printed or self._unknown_result(name, place))
            return True
        match name:
            case "[" | "test":
                return conditions.single_brackets(self._tester, rest[:-1] if name == "[" else rest, place)
            case "false":
                return False
            case "exit":
                if not self._doubts:
                    fix = "Give it arguments with --set 1=VALUE, and variables with --set NAME=VALUE."
                    self.obstacles.append(place.error("the script exits before it starts vLLM.", fix))
                status, self._state = self._unknown_result(name, place), None
                return status
            case "return" | "break" | "continue":
                self._jump(name, rest, place)
            case _ if name in STATE_COMMANDS:
                return STATE_COMMANDS[name](self._expander, rest, place)
            case "source" | "." if rest:
                return self._source(rest, place)
            case "eval":
                text = " ".join(rest)
                if text and marks_in(text) == text:
                    state.needs += text
                    return True
                return self.follow(self._parse(text, place))
            case "read" if given is not None and split_into_array(self._expander, rest, given):
                pass
            case _ if name in _READS_INPUT or (name == "printf" and "-v" in rest):
                forget_variables(self._expander, name, rest, place)
                return self._unknown_result(name, place)
            case _ if name not in _WITHOUT_EFFECT:
                return self._program(words)
        return True

    def _program(self, words: Sequence[Word]) -> Status:
        name, place = os.path.basename(words[0].text), words[0].place  # noqa: PTH119
        found = programs.find_server(words, self._expander.state.child(), self.remark)
        if isinstance(found, NestedScript):
            with self._subshell(found.state):
                self.follow(self._parse(found.text.text, found.text.place))
        elif found:
            self._last_call = found
            if self._doubts:
                self.remark(place, "whether bash gets to this server depends on something that was not run")
            self.calls += [] if found in self.calls else [found]
        elif name != "exec":
            for word in words[1:] if name == "tee" else ():
                self._writes(word.text, place)
            self.remark(place, f"skipped `{name}`" if is_known(name) else "skipped a command")
            if not is_known(name) or programs.mentions_server(words):
                self.obstacles.append(programs.hidden_server(words, self._blanks))
        status = self._unknown_result(name, place)
        if words[0].text == "exec" and len(words) > 1:
            self._state = None
        return status

    def _unknown_result(self, name: str, place: Position) -> str:
        return conditions.undecided(
            self._expander, place, f"the result of `{name if is_known(name) else '...'}`"
        )

    def _call(self, name: str, arguments: Sequence[str], place: Position) -> Status:
        state = self._expander.state
        if (body := state.functions[name]) is None:
            raise place.error(
                f"what {name} does depends on a test that cannot be decided.", "Define it once."
            )
        outer, was_changed = (state.arguments, state.shifted), set(state.changed)
        state.arguments, state.shifted = tuple(arguments), None
        with self._scope("return", "local") as scope:
            status = self._statement(body)
        self._restore(scope.shadowed, was_changed)
        if self._state:
            self._state.arguments, self._state.shifted = outer
            return self._unknown_result(name, place) if scope.states else status
        return True

    def _jump(self, name: str, rest: Sequence[str], place: Position) -> None:
        levels = int(rest[0]) if name != "return" and rest and rest[0].isdecimal() else 1
        if scopes := [scope for scope in self._scopes if name in scope.jumps][-levels:]:
            scopes[0].states.append(self._state)
            scopes[0].why += "".join(self._doubts)
            self._state = None

    def _source(self, words: Sequence[str], place: Position) -> Status:
        state = self._expander.state
        path = state.path(words[0])
        name = os.path.basename(path)  # noqa: PTH119
        is_here = os.path.isfile(path)  # noqa: PTH113
        if _PREPARES_SHELL.fullmatch(name) or (
            _SET_ENV.fullmatch(name) and (_OF_CANN.search(path) or not is_here)
        ):
            self.remark(place, f"skipped `source {name}`, so do that in this shell before `ascend`")
        elif not is_known(path):
            state.needs += marks_in(path)
        elif path in self.written or not is_here:
            problem = "the script writes" if path in self.written else "is not here"
            raise place.error(
                f"this reads {path}, which {problem}.", "Put its variables into a copy of the script."
            )
        else:
            self._count_nested(place)
            outer = (state.arguments, state.shifted)
            if words[1:]:
                state.arguments, state.shifted = tuple(words[1:]), None
            with self._scope("return") as scope:
                status = self.follow(read_script(path))
            if self._state and words[1:]:
                self._state.arguments, self._state.shifted = outer
            return self._unknown_result("source", place) if scope.states else status
        return True

    def _parse(self, text: str, place: Position) -> list[Node]:
        self._count_nested(place)
        return parse(text, place)

    def _count_nested(self, place: Position) -> None:
        self._nested += 1
        if self._nested > _MOST_NESTED_SCRIPTS:
            raise place.error(
                f"the script reads more than {_MOST_NESTED_SCRIPTS} others.", "Look for a cycle."
            )

    def _writes(self, file: str, place: Position) -> None:
        self.written.setdefault(self._expander.state.path(file), place)
