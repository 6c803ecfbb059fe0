"""What a resumed bisect takes from its journal: showing it, trusting it, and the secrets that it left out.

Nothing here plans a launch, because planning already runs the interpreter that the journal names.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ascend_cli.base import consent, output, shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.options import as_words
from ascend_cli.base.secrets import HIDDEN, is_secret, redact, redact_argv, redact_env
from ascend_cli.bisect.job import BisectJob
from ascend_cli.bisect.journal import Journal
from ascend_cli.bisect.trials import SwitchKind, Trial
from ascend_cli.hardware.host import Host
from ascend_cli.launch.environment import inherited_from
from ascend_cli.launch.flags import parse_flags
from ascend_cli.launch.options import SECRET_FLAGS
from ascend_cli.launch.recipe import load_recipe
from ascend_cli.launch.recipe_writing import format_recipe

# A trial's stored command has one of these two forms in place of a secret.
_LEFT_OUT = re.compile(rf"""^(\w+)="\$\{{\1:\?| '(\w+)={HIDDEN}'(?=.* sh -c )""", re.MULTILINE)


def secrets_needed(job: BisectJob, environ: Mapping[str, str]) -> tuple[str, ...]:
    """Names the environment variables from which a resumed run must take this job's secrets."""
    options = job.options
    flags = parse_flags(options.engine_args)
    inherited = {
        name: value for name, value in environ.items() if name in re.findall(r"\$\{?(\w+)", job.command or "")
    }
    names = [name for name, value in {**inherited, **options.env}.items() if value and is_secret(name)]
    names += inherited_from(environ, but=options.env).secrets
    return tuple(sorted({*names, *(name for flag, name in SECRET_FLAGS.items() if flag in flags)}))


def with_secrets(job: BisectJob, journal: Journal, machine: Host) -> BisectJob:
    """Gives the job its secrets back from the shell, and refuses if the shell lacks one."""
    names = job.secrets
    if journal.version == 1 and journal.trials:
        found = (plain or quoted for plain, quoted in _LEFT_OUT.findall(journal.trials[0].result.command))
        of_recipe = load_recipe(job.options.recipe, machine).env if job.options.recipe else {}
        names = tuple(name for name in found if name not in of_recipe)
    if missing := [output.visible(name) for name in names if not machine.environ.get(name)]:
        raise UsageError(
            f"The run began with {', '.join(missing)}, which this shell lacks. Secrets are never stored.",
            f"Export {' and '.join(missing)} with the same value, and resume again.",
        )
    # A value with a password inside it stays the shell's, since options are printed.
    secrets = {name: machine.environ[name] for name in names if is_secret(name)}
    return replace(job, options=job.options.with_env(secrets))


def shell_changes(job: BisectJob, environ: Mapping[str, str]) -> dict[str, str | None]:
    """What gives a shell the variables that the run began with."""
    added = inherited_from(environ, but=job.secrets).settings if job.all_variables else {}
    return {**dict.fromkeys(added), **job.variables}


def remember_job(journal: Journal, machine: Host) -> None:
    consent.remember(journal.head + _recipe_text(journal.job, machine))


def remember_trial(journal: Journal, trial: Trial) -> None:
    if trial.result.offers:
        consent.remember(_offers_text(journal, trial))


def show_and_confirm(journal: Journal, machine: Host, agreed: bool) -> None:
    """Prints all that the journal would have us run, and asks first unless it is known to be the user's."""
    recipe = _recipe_text(journal.job, machine)
    output.note(output.visible(f"{journal.path} says to run:"))
    lines = list(_describe(journal.job, journal.trials, recipe))
    for line in lines:
        output.note("  " + output.visible(line).replace("\n", "\\n"))
    if not agreed and (doubt := _doubt(journal, recipe)):
        if any(HIDDEN in line for line in lines):
            doubt += f" The text behind {HIDDEN} looks like a secret, so read it in the file."
        consent.ask_to_run(doubt)


def _doubt(journal: Journal, recipe: str) -> str | None:
    for path in (journal.path.parent, journal.path):
        if path.stat().st_uid != os.geteuid():
            return f"{path} belongs to another user."
    # No record was kept of journals of version 1.
    if journal.version == 1:
        return None
    offers = [_offers_text(journal, trial) for trial in journal.trials if trial.result.offers]
    if all(map(consent.is_remembered, [journal.head + recipe, *offers])):
        return None
    what = "it or its recipe" if recipe else "it"
    return f"There is no record that you began the run in {journal.path.parent}, or {what} was changed since."


def _describe(job: BisectJob, trials: Sequence[Trial], recipe: str) -> Iterator[str]:
    options = job.options
    yield f"folder: {job.cwd}"
    words = [*filter(None, [options.model]), *as_words(options, but=["env"])]
    if options.engine_args:
        words += ["--", *options.engine_args]
    if job.command is not None:
        yield f"command: {redact(job.command)}"
    if words:
        yield f"{'launch' if job.command is None else 'options'}: {shell.join(redact_argv(words))}"
    changes = {**shell_changes(job, os.environ), **options.env}
    for name, value in redact_env({k: v for k, v in changes.items() if v is not None}).items():
        yield f"environment: {name}={shell.quote(value)}"
    if unset := [name for name, value in changes.items() if value is None and name in os.environ]:
        yield f"unset: {' '.join(unset)}"
    if job.secrets:
        yield f"secrets from this shell: {' '.join(job.secrets)}"
    yield from (f"recipe: {line}" for line in redact(recipe).splitlines())
    if test := job.accuracy:
        yield redact(f"accuracy reference: {test.reference} {test.reference_model or ''}".rstrip())
    # The other kinds of switch name only operators and graph modes.
    for switch in (switch for trial in trials for switch in trial.result.offers):
        if switch.kind is SwitchKind.SETTING:
            yield redact(f"in some trials: {switch.value}")


def _recipe_text(job: BisectJob, machine: Host) -> str:
    options = job.options
    return format_recipe(load_recipe(options.recipe, machine, options)) if options.recipe else ""


def _offers_text(journal: Journal, trial: Trial) -> str:
    """A switch can set flags and environment variables, so the record covers the switches too."""
    return journal.head + repr([(offer.name, offer.kind.value, offer.value) for offer in trial.result.offers])
