"""What to do about each failure, and what to say of each start that passes. It starts no engine itself."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ascend_cli.base import output, shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.output import counted
from ascend_cli.bisect.clues import Clues, with_earlier
from ascend_cli.bisect.odds import Chance, odds
from ascend_cli.bisect.offers import check_names, switches_without_a_start
from ascend_cli.bisect.switches import fallback_values, operator_of, with_implied_settings, with_switches
from ascend_cli.bisect.trials import Switch
from ascend_cli.heal.check import StartCheck
from ascend_cli.heal.choice import allowed, covered, next_switches, safest_switches
from ascend_cli.heal.learnt import Learnt, LearntWorkaround, Outage
from ascend_cli.heal.options import DEFAULT_ATTEMPTS, NEVER, HealOptions
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.planner import replan
from ascend_cli.monitor.outcome import Failure, Phase, Verdict
from ascend_cli.serve import GiveUp, was_healthy

_UNCHANGED = "The launch stays as it is"
_NONE_LEFT = "No switch is left that healing may apply."


class Healer:
    """Holds what is known of one launch's failures in `learnt`. `given` is the launch as the user gave it."""

    def __init__(self, given: Launch, options: HealOptions, learnt: Learnt) -> None:
        self._given, self._never = given, options.never
        self._most = options.attempts or DEFAULT_ATTEMPTS
        self._offers = {switch.name: switch for switch in switches_without_a_start(given)}
        check_names(NEVER, options.never, list(self._offers.values()))
        self.learnt = replace(learnt, workarounds=tuple(self._still_allowed(learnt.workarounds)))

    @property
    def switches(self) -> list[Switch]:
        return [workaround.switch for workaround in self.learnt.workarounds]

    def launch(self, same_address: bool = True) -> Launch:
        """The launch with the workarounds. The given address must be free, or not be asked for."""
        return self._plan(self.switches, same_address) if self.switches else self._given

    def offer(self, switches: Iterable[Switch]) -> None:
        """Takes the switches that a failed start has shown to exist.

        A start with workarounds shows less of the launch, so it only adds to the operators.
        """
        shown = {switch.name: switch for switch in switches}
        if self.switches:
            shown = {name: switch for name, switch in shown.items() if operator_of(switch)} | self._offers
        self._offers = shown

    def after_failure(
        self, failure: Failure, run: str, clues: Clues, check: StartCheck | None, outside: str | None = None
    ) -> str:
        """Decides on the next start, and says what it is. `check` is None if the failure came in service."""
        outage = self.learnt.outage
        if outage is None or (
            check is None
            and was_healthy(failure)
            and not _is_same(outage.signature, outage.clues.recorded, failure, clues)
        ):
            outage = Outage(run, failure.signature, clues)
        elif check is None and was_healthy(failure):
            # A rare failure gets new attempts, but not at the switches that have already let it through.
            outage = replace(outage, attempts=0, came_back=True)
        else:
            outage = replace(outage, came_back=True)
        if check is None:
            outage = replace(outage, run=run, signature=failure.signature, provoked=False)
        elif check.in_replay and failure.signature == outage.signature:
            outage = replace(outage, provoked=True)
        if outside and failure.stage is Phase.STARTUP:
            raise self._give_up(f"{outside} No switch cures that, so the launch was not changed.")
        if outage.attempts >= self._most:
            why = f"{outside} No switch cures that" if outside else "Nothing that was tried stops the failure"
            raise self._give_up(f"{why}, and the limit of {counted(self._most, 'restart')} is reached.")
        outage = replace(outage, attempts=outage.attempts + 1, unchecked=not outside)
        if outside:
            self.learnt = replace(self.learnt, outage=outage)
            return f"{outside} No switch cures that. {_UNCHANGED}."
        return self._change(self._learn(outage, failure, clues, check), failure, in_service=check is None)

    def after_check(self, check: StartCheck) -> str | None:
        """Takes a start that has passed its check. If it ends an outage, this says how much it has shown."""
        outage = self.learnt.outage
        learnt = self.learnt = replace(self.learnt, sample=self.learnt.sample or check.sample)
        if outage is None or not outage.unchecked:
            return None
        self.learnt = replace(learnt, outage=replace(outage, unchecked=False))
        replay = f"{counted(check.replayed, 'replayed request')} passed"
        replay = replay if check.replayed else "No request could be replayed"
        same = "greedy output is as before" if check.compared else "the output could not be compared"
        confirm = shell.join(["ascend", "bisect", "--from", outage.run])
        if not any(workaround.run == outage.run for workaround in learnt.workarounds):
            return f"{replay}, and {same}. The failure is not cured, and may come back."
        shown = (
            "" if outage.provoked or not check.replayed else " The replay was not seen to fail without it."
        )
        return f"{replay}, and {same}.{shown} The workaround is provisional until this confirms it: {confirm}"

    def _learn(self, outage: Outage, failure: Failure, clues: Clues, check: StartCheck | None) -> Outage:
        """Takes back the workarounds that have not held. Those for another failure stay."""
        workarounds = self.learnt.workarounds
        on_trial = [w for w in workarounds if check and outage.changes and w.run == outage.run]
        spoilt = failure.verdict is Verdict.GARBLED or (
            failure.stage is Phase.STARTUP and failure.signature != outage.signature and not clues.recorded
        )
        failed = (
            on_trial
            if spoilt
            else [w for w in workarounds if _is_same(w.signature, w.suspects, failure, clues)]
        )
        if spoilt and not on_trial:
            failed = list(workarounds) if check else []
        self.learnt = replace(self.learnt, workarounds=tuple(w for w in workarounds if w not in failed))
        names = [workaround.switch.name for workaround in failed]
        if spoilt and failed:
            # Of several switches, any may have done the harm, and each of the others may still be the cure.
            least = names[-1:]
            return replace(outage, ruled_out=(*outage.ruled_out, *least), harmful=(*outage.harmful, *least))
        ruled_out = {*outage.ruled_out, *covered(workaround.switch for workaround in failed)}
        earlier = outage.clues if failed or not workarounds else None
        return replace(outage, ruled_out=tuple(sorted(ruled_out)), clues=with_earlier(clues, earlier))

    def _change(self, outage: Outage, failure: Failure, in_service: bool) -> str:
        kept = self.switches
        offers = [s for s in self._offers.values() if s.name not in covered(kept)]
        chances = odds(self._given, offers, outage.clues)
        if not outage.came_back and not _points_anywhere(outage.clues):
            if failure.stage is Phase.STARTUP:
                raise self._give_up("The engine does not start, and nothing points to a switch.")
            self.learnt = replace(self.learnt, outage=outage)
            return f"Nothing points to a switch. {_UNCHANGED}, and the replay will show if it fails again."

        def can_plan(more: Sequence[Switch]) -> bool:
            try:
                return _what_is_served(self._plan([*kept, *more])) == _what_is_served(self._given)
            except UsageError:
                return False

        usable = [s for s in allowed(list(self._offers.values()), self._never) if s in offers]
        chosen = next_switches(usable, chances, outage.ruled_out, outage.changes + 1, can_plan)
        if not chosen or (outage.attempts == self._most and outage.changes):
            chosen = safest_switches(usable, chances, outage.harmful, can_plan)
            if not chosen or outage.safest_tried:
                if not in_service:
                    raise self._give_up(_NONE_LEFT)
                self.learnt = replace(self.learnt, outage=outage)
                return f"{_NONE_LEFT} Those that did not help are taken back."
            outage = replace(outage, safest_tried=True)
        clues = outage.clues
        added = [
            LearntWorkaround(s, _reason(chances[s.name]), outage.run, outage.signature, clues.recorded)
            for s in chosen
        ]
        outage = replace(outage, changes=outage.changes + 1)
        self.learnt = replace(self.learnt, workarounds=(*self.learnt.workarounds, *added), outage=outage)
        return "\n".join([f"Healing, attempt {outage.attempts} of {self._most}:", *map(described, added)])

    def _give_up(self, why: str) -> GiveUp:
        """What failed is forgotten, so that a supervisor's next start is the last one that served."""
        outage, workarounds = self.learnt.outage, self.learnt.workarounds
        kept = (w for w in workarounds if not (outage and outage.unchecked and w.run == outage.run))
        self.learnt = replace(self.learnt, workarounds=tuple(kept), outage=None)
        return GiveUp(why)

    def _plan(self, switches: Sequence[Switch], same_address: bool = False) -> Launch:
        applied = with_implied_settings(switches, self._offers.values())
        return replan(
            self._given, with_switches(self._given.options, applied), self._given.port if same_address else 0
        )

    def _still_allowed(self, workarounds: Sequence[LearntWorkaround]) -> Iterable[LearntWorkaround]:
        """A file supplies only names and operators. The flags and variables of a setting are always ours."""
        self._offers |= {w.switch.name: w.switch for w in workarounds if operator_of(w.switch)}
        usable = {switch.name: switch for switch in allowed(list(self._offers.values()), self._never)}
        for workaround in workarounds:
            if (switch := usable.get(workaround.switch.name)) and self._plans(switch):
                yield replace(workaround, switch=switch)
            else:
                output.warn(output.visible(f"The workaround {workaround.switch.name} may no longer be used."))

    def _plans(self, switch: Switch) -> bool:
        try:
            self._plan([switch])
        except UsageError:
            return False
        return True


def described(workaround: LearntWorkaround) -> str:
    switch = workaround.switch
    name = "".join(f"--fallback {value}" for value in fallback_values([switch])) or switch.plain_name
    name += f" in {switch.role}" if switch.role else ""
    return f"  {name}\n    Why: {workaround.reason}.\n    Cost: {switch.price or 'not known'}."


def _reason(chance: Chance) -> str:
    return (
        "; ".join(chance.reasons[:2]) or "no clue points to it, but it is among the likeliest that are left"
    )


def _is_same(signature: str, suspects: Sequence[str], failure: Failure, clues: Clues) -> bool:
    """Whether this failure is the earlier one that had this signature and these suspects."""
    elsewhere = suspects and clues.recorded and set(suspects).isdisjoint(clues.recorded)
    return failure.signature == signature and not elsewhere


def _points_anywhere(clues: Clues) -> bool:
    return bool(clues.recorded or clues.in_stack or clues.kinds or clues.recognised or clues.idle)


def _what_is_served(launch: Launch) -> tuple[object, ...]:
    """No switch may change these, whatever its entry says."""
    if launch.roles:
        return tuple(map(_what_is_served, launch.roles.values()))
    flags = (launch.flags.get(name) for name in ("quantization", "kv-cache-dtype", "enable-lora", "runner"))
    return (launch.model.argument, launch.served_model, launch.dtype, launch.max_model_len, *flags)
