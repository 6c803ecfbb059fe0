"""Seeded launch scripts, and what bash gives a stand-in `vllm` when it runs one.

The scripts only set variables, test them, and call `cat` and `vllm`.
"""

import json
import random
import subprocess

STAND_IN = '#!/bin/bash\nprintf \'%s\\0\' "$#" "$@" >&3\nexec /usr/bin/env -0 >&3\n'
# Bash sets these by itself. It also exports functions, under names that end in %%.
OF_BASH = ("PWD", "OLDPWD", "SHLVL", "_")
SHELL = {"HOME": "/home/user", "INHERITED": "from the shell", "LC_ALL": "C.UTF-8"}

_TEXTS = ("A", "B", "C")
_NUMBERS = ("N", "M")
_BARE = ("a", "b1", "/m/Q-8B", "0,1", "k:v", "-", "x.y", "%", "k=", "模型", r"\ ", r"\$", r"\"", "a#b", "@")
_QUOTED = (*_BARE[:10], " ", "  ", "\n", "#", "*", "{1,2}", ";", "&", "~", "(", "\\n", "\t")


def run_in_bash(script, folder, arguments=()):
    """The arguments and variables that `vllm` gets."""
    stand_in = folder / "bin" / "vllm"
    if not stand_in.exists():
        stand_in.parent.mkdir()
        stand_in.write_text(STAND_IN)
        stand_in.chmod(0o755)
    argv = ["bash", "-c", 'exec bash "$@" 3>&1 >/dev/null', "bash", script, *arguments]
    done = subprocess.run(argv, env=environment(folder), cwd=folder, capture_output=True, timeout=60)
    assert done.stdout, done.stderr
    count, *words = done.stdout.decode().split("\0")[:-1]
    variables = dict(word.split("=", 1) for word in words[int(count) :])
    return words[: int(count)], {
        name: value for name, value in variables.items() if name not in OF_BASH and "%" not in name
    }


def environment(folder):
    return {**SHELL, "PATH": f"{folder}/bin:/usr/bin:/bin"}


class ScriptWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def script(self):
        """Any words at all follow `vllm serve`. The script takes two arguments."""
        start = ["A='one two'", "B=", "C=/x/y.tar.gz", "N=3", "M=-7", "LIST=(p 'q r')"]
        lines = [*start, *(self.statement() for _ in range(self.random.randint(1, 8)))]
        words = [
            self.pick(self.word(), self.word(), self.several()) for _ in range(self.random.randint(1, 6))
        ]
        return "\n".join([*lines, self.call(words)]) + "\n"

    def launch(self):
        """A model and flags follow `vllm serve`."""
        config = {"a": {"b": [1, 2]}, "c d": "e f", "g": self.random.random() < 0.5}
        written = json.dumps(config, indent=self.pick(None, 2))
        flags = [
            f"--max-num-seqs {self.pick('$N', '$((N * 2))', '${UNSET:-16}', '010')}",
            f"--gpu-memory-utilization{self.pick(' ', '=')}{self.pick('0.9', '0.90', '.5')}",
            f"--additional-config '{written}'",
            '--speculative-config "{\\"num_speculative_tokens\\": $N}"',
            """--kv-transfer-config '{"kv_port": "'"$N"'"}'""",
            '--served-model-name "$A" b',
            self.pick("--no-enable-prefix-caching", "--enable-prefix-caching", "-tp 2"),
        ]
        lines = ["A='one two'", "N=3", f"export HCCL_BUFFSIZE={self.pick('200', '$N')}", "unset INHERITED"]
        chosen = self.random.sample(flags, self.random.randint(1, len(flags)))
        return "\n".join([*lines, self.call([self.pick("org/model", '"/m/$A"'), *chosen])]) + "\n"

    def pick(self, *choices):
        return self.random.choice(choices)

    def call(self, words):
        before = self.pick("", "", "nohup ", "exec ", "P=$N ", 'env Q="$A" ', "P=1 R=$P nohup env -u P ")
        after = self.pick("", "", " > /dev/null 2>&1", " 2>&1 | cat", " &\nwait", " # done \\\nZ=1")
        gaps = (self.pick(" ", " ", " \\\n  ", "\t", " `# why` \\\n ") for _ in words)
        line = (
            before + "vllm serve" + "".join(gap + word for gap, word in zip(gaps, words, strict=True)) + after
        )
        return self.pick(line, line, f'main() {{\n{line}\n}}\nmain "$@"', f"if true; then\n{line}\nfi")

    def statement(self, depth=0):
        name, number = self.pick(*_TEXTS), self.pick(*_NUMBERS)
        plain = [
            lambda: f"{name}={self.word()}",
            lambda: f"{name}+={self.word()}",
            lambda: f"export {name}={self.word()}",
            lambda: f"export {name}={self.word()} {self.pick('D', 'E')}={self.word()}",
            lambda: f"{name}={self.word()} {self.pick(*_TEXTS)}={self.word()}",
            lambda: f"{self.pick('export', 'export -n', 'declare -x')} {name}",
            lambda: f"export {number}=$(({self.sum()}))",
            lambda: self.pick(f"(({number}++))", f"(({number} += 2))", f"let {number}=N+1"),
            lambda: f'{self.pick("", "IFS=, ")}read -ra LIST <<< "{self.pick("0,1", "a, b,,", " c  d ")}"',
            lambda: self.here_document(name),
            lambda: f"LIST+=({self.word()} {self.word()})",
            lambda: self.pick("set -a", "set +a", "unset D", f"{name}=~/w:~/v", "set -- u 'v w'"),
            lambda: f': "${{{name}:={self.pick(*_BARE[:4])}}}"',
            lambda: f"{name}=c # a comment {self.pick('', chr(92), chr(39))}\n:",
        ]
        nested = [
            lambda: f"if {self.test()}; then\n{inner()}\nelif {self.test()}; then\n:\nelse\n{inner()}\nfi",
            lambda: f"{self.test()} && {{ {inner()}\n}} || {name}=other",
            lambda: f'case "${name}" in\n  one*|a) {inner()}\n;;\n  "") {inner()}\n;;\n  *) :;;\nesac',
            lambda: f"for {name} in {self.pick('1 2', '{1..3}', '$A')}; do\n{inner()}\n{self.jump()}\ndone",
            lambda: f"for ((i{depth} = 0; i{depth} < 2; i{depth}++)); do\n{inner()}\n{self.jump()}\ndone",
            lambda: f"f{depth}() {{\nlocal {name}=$1\n{inner()}\n}}\nf{depth} z y",
            lambda: f"( {inner()}\n)",
        ]

        def inner():
            return self.statement(depth + 1)

        return self.pick(*plain, *(nested if depth < 2 else ()))()

    def here_document(self, name):
        body = '{"a": $N,\n "b": "${A}\\$ \\" \\\\"}\n'
        return f"{name}=$(cat <<{self.pick('EOF', repr('EOF'))}\n{body}\nEOF\n)"

    def jump(self):
        return self.pick(":", f"{self.test()} && break", f"{self.test()} && continue\nN=5")

    def test(self):
        name = self.pick(*_TEXTS)
        return self.pick(
            f'[ {self.pick("-z", "-n", "! -n")} "${self.pick(name, "UNSET")}" ]',
            f'[ "${name}" {self.pick("=", "!=")} "one two" ]',
            f"[[ ${name} == {self.pick('one*', '*.gz', chr(34) + '*' + chr(34), '?')} || $N -gt 3 ]]",
            f"test $N {self.pick('-lt', '-ge', '-eq')} 3",
            f"(({self.sum()}))",
            "! false",
        )

    def sum(self, depth=0):
        if depth > 2 or self.random.random() < 0.3:
            return self.pick("N", "M", "$N", "2", "0", "010", "0x1F", "1000003")
        left, right = self.sum(depth + 1), self.sum(depth + 1)
        return self.pick(
            f"{left} {self.pick('+', '-', '*', '<', '==', '&&', '||', '&', '|', '^')} {right}",
            f"({left}) {self.pick('/', '%', '<<', '>>', '**')} 3",
            f"{self.pick('-', '!', '~')}({left})",
            f"({left} ? {right} : 5)",
        )

    def several(self):
        return self.pick('"${LIST[@]}"', "${LIST[*]}", '"a${LIST[@]}b"', '"$@"', '"$*"', "$@", "''", "~/m")

    def word(self):
        return "".join(self.part() for _ in range(self.random.randint(1, 3)))

    def part(self):
        text = "".join(self.random.choices(_QUOTED, k=self.random.randint(0, 3)))
        return self.pick(
            self.pick(*_BARE),
            self.pick(*_BARE) + "\\\n",
            f"'{text}'",
            f'"{text}{self.expansion()}{self.pick("", " ", chr(92) * 2, chr(92) + "$", "-x")}"',
            self.expansion(),
            "$'a\\tb\\'é'",
        ) + self.pick("", "", "/")

    def expansion(self):
        name = self.pick(*_TEXTS)
        default = self.pick("", "d", "d e", '"d  e"', "'d'", "$N", "${M}x", "${UNSET:-f}")
        return self.pick(
            f"${{{name}}}",
            f"${name}/",
            f"${{{self.pick(name, 'UNSET')}{self.pick(':-', '-', ':+', '+')}{default}}}",
            f"${{{name}{self.pick('#', '##', '%', '%%')}{self.pick('*/', '.*', 'one', '?', '[a-o]')}}}",
            f"${{{name}{self.pick('/', '//')}o/{self.pick('', '0')}}}",
            f"${{{name}:{self.pick('1', '0:2', '1:3', ' -2')}}}",
            self.pick(f"${{#{name}}}", "${#LIST[@]}", "${LIST[1]}", "${1}", "${2}", "$#", "${INHERITED}"),
            f"$(({self.sum()}))",
        )
