import itertools
import math
import random
from dataclasses import replace

import pytest

from ascend_cli.bisect.forecast import expected_starts
from ascend_cli.bisect.search import best_known, search
from ascend_cli.bisect.trials import Purpose, SearchConfig, SearchVerdict, TrialResult
from testkit.bisect_world import (
    EAGER,
    applied,
    cure_of,
    hangs_unless,
    operator,
    operators,
    runner,
    setting,
    solve,
    starts,
)

SETTINGS = [setting(f"variable{number}") for number in range(6)]
LAUNCH = [*SETTINGS, *operators(30), EAGER]


def results(trials):
    """Each start's results, in order."""
    lines = []
    for trial in trials:
        lines += [[]] * trial.result.started
        lines[-1] = [*lines[-1], "pass" if trial.passed else trial.result.failure]
    return lines


def test_a_right_live_suspect_is_confirmed_both_ways_in_two_starts():
    answer, trials = solve(LAUNCH, hangs_unless({"op21"}), suspects=["op21"])
    assert (cure_of(answer), answer.verdict) == ({"op21"}, SearchVerdict.FOUND)
    assert results(trials) == [["hang"], ["pass", "pass", "hang"]]
    assert trials[-1].spec.names == ("op21=sync",)
    assert 0.95 <= answer.confidence < 1


@pytest.mark.parametrize("cure", ["variable3", "op2"])
def test_a_right_suspect_that_needs_a_restart_takes_three_starts(cure):
    _, trials = solve([*SETTINGS, *operators(30, live=False)], hangs_unless({cure}), suspects=[cure])
    assert results(trials) == [["hang"], ["pass", "pass"], ["hang"]]


def test_a_failure_of_the_start_itself_is_tested_only_by_starts_and_takes_three():
    def rule(names, spec):
        failure = TrialResult("crash at start-up", at_start=True, suspects=(("op3",),))
        return TrialResult(unchecked=spec.purpose is not Purpose.REFERENCE) if "op3" in names else failure

    answer, trials = solve(LAUNCH, rule)
    assert results(trials) == [["crash at start-up"], ["pass"] * 3, ["crash at start-up"]]
    assert [trial.spec.purpose for trial in trials[2:4]] == [Purpose.CONFIRM, Purpose.REFERENCE]
    assert (answer.tally.rounds, answer.confidence < 0.95) == (1, True)


def test_an_outage_is_the_other_failure():
    def rule(names, spec):
        failure = TrialResult("hang", round=1, suspects=(("variable3",),), like_outage=True)
        return None if "variable3" in names else failure

    answer, trials = solve(LAUNCH, rule)
    assert (results(trials), answer.confidence >= 0.95) == ([["hang"], ["pass", "pass"]], True)


@pytest.mark.parametrize(("outage", "most"), [(True, 4), (False, 2)])
def test_only_an_outage_spends_starts_on_shrinking_and_at_most_four(outage, most):
    def rule(names, spec):
        result = TrialResult(shrinkable=True, suspects=(("op3",),), like_outage=outage)
        return result if "op3" in names else replace(result, failure="hang", round=1)

    answer, trials = solve(LAUNCH, rule)
    assert (cure_of(answer), starts(trials)) == ({"op3"}, most)


@pytest.mark.parametrize(("failure", "most"), [("hang", 3), ("wrong_output", 2)])
@pytest.mark.parametrize("count", [1, 2, 7, 33])
def test_without_hints_a_live_culprit_takes_few_starts_wherever_it_stands(count, failure, most):
    for place in range(0, count, 1 + count // 8):
        rule = hangs_unless({f"op{place}"}, failure=failure)
        answer, trials = solve([*operators(count), EAGER], rule, ["op0"], hints=False)
        assert (cure_of(answer), starts(trials) <= most) == ({f"op{place}"}, True), place
        confirming = next(trial for trial in trials if trial.spec.purpose is Purpose.CONFIRM)
        begun = next(t for t in trials[trials.index(confirming) :: -1] if t.spec.restart)
        assert (begun.spec.names, begun.spec.deferred) == ((f"op{place}",), ())


@pytest.mark.parametrize("count", [7, 32, 100])
def test_without_live_switches_the_starts_grow_with_the_logarithm(count):
    for place in range(0, count, 1 + count // 8):
        answer, trials = solve(operators(count, live=False), hangs_unless({f"op{place}"}))
        assert cure_of(answer) == {f"op{place}"}
        assert starts(trials) <= math.ceil(math.log2(count + 1)) + 4


def test_a_wrong_suspect_costs_one_start():
    right, misled = (solve(operators(32), hangs_unless({"op20"}), hint) for hint in ([], ["op3"]))
    assert (cure_of(misled[0]), starts(misled[1])) == ({"op20"}, starts(right[1]) + 1)


@pytest.mark.parametrize(("hints", "most"), [(True, 3), (False, 5)])
@pytest.mark.parametrize("second", ["hang", "crash"])
def test_two_faults_take_at_most_five_starts(second, hints, most):
    def rule(names, spec):
        left = [(name, how) for name, how in (("op9", "hang"), ("op20", second)) if name not in names]
        return TrialResult(left[0][1], round=1, suspects=(left[0][:1],)) if left else None

    answer, trials = solve(LAUNCH, rule, hints=hints)
    assert (cure_of(answer), starts(trials) <= most) == ({"op9", "op20"}, True)


def test_the_evidence_is_counted_and_the_confidence_names_its_prior():
    answer, trials = solve(LAUNCH, hangs_unless({"op21"}), suspects=["op21"])
    tally = answer.tally
    assert tally.rounds == sum(trial.spec.rounds for trial in trials if trial.passed) >= 29
    assert (tally.failures_without, tally.rounds_without) == (2, 2)
    assert (1 - tally.highest_rate) ** tally.rounds == pytest.approx(0.05)
    # Two failures turn Beta(1, 1) into Beta(3, 1), under which one start in four is spared.
    assert (answer.prior, answer.uniform_confidence) == ((1, 0.1), pytest.approx(0.75))


def test_a_command_states_less_confidence_unless_it_is_told_to_spend_starts_on_more():
    def found(**config):
        return solve(operators(40), hangs_unless({"op31"}), ["op31"], command=True, **config)

    answer, trials = found()
    assert sorted(trial.passed for trial in trials) == [False] * 3 + [True] * 4
    assert (answer.prior, 0.75 < answer.confidence < 0.85) == ((1, 1), True)
    answer, _ = found(insist=True)
    assert (answer.confidence >= 0.95, answer.tally.rounds >= 29) == (True, True)


def test_rounds_that_cost_more_than_a_few_starts_are_not_run():
    steady = runner(LAUNCH, hangs_unless({"op21"}), ["op21"])
    answer, _ = search(SearchConfig(), lambda *both: replace(steady(*both), round_seconds=100))
    assert (answer.tally.rounds < 10, answer.confidence < 0.95) == (True, True)


def test_independent_culprits_are_all_found():
    answer, _ = solve(operators(50), hangs_unless({"op4", "op22", "op49"}), ["op22"])
    assert cure_of(answer) == {"op4", "op22", "op49"}


def test_of_a_combination_the_gentlest_search_gives_the_cheapest_and_names_the_others():
    switches = [setting("aiv"), setting("prefix_caching", 30), *operators(20)]
    rule = hangs_unless({"op7"}, {"aiv"}, {"prefix_caching"})
    answer, trials = solve(switches, rule, ["op7"])
    assert (cure_of(answer), starts(trials)) == ({"op7"}, 2)
    answer, _ = search(SearchConfig(gentlest=True), runner(switches, rule, ["op7"]), trials)
    assert cure_of(answer) == {"aiv"}
    assert {switch.name for switch in answer.causes[0].alternatives} == {"op7", "prefix_caching"}


@pytest.mark.parametrize(
    ("failure", "suspects", "gentlest"),
    [("hang", [], False), ("wrong_output", ["eager"], False), ("hang", ["eager"], True)],
)
def test_one_fallback_is_preferred_to_eager_mode(failure, suspects, gentlest):
    rule = hangs_unless({"op6"}, {"eager"}, failure=failure)
    assert cure_of(solve([*operators(10), EAGER], rule, suspects, gentlest=gentlest)[0]) == {"op6"}


def speculation(live):
    form = setting("fewer_drafts", 5, live=live, only_as_form=True)
    return [*LAUNCH, setting("speculation", 30, gentler=(form.name,)), form]


@pytest.mark.parametrize("cures", [True, False])
def test_a_live_gentler_form_is_tried_in_the_start_that_the_control_needs(cures):
    rule = hangs_unless({"speculation"}, *[{"fewer_drafts"}] * cures)
    answer, trials = solve(speculation(live=True), rule, ["speculation"])
    assert cure_of(answer) == {"fewer_drafts" if cures else "speculation"}
    assert (starts(trials), answer.causes[0].untried) == (3, ())


def test_a_gentler_form_that_costs_a_start_is_listed_and_tried_only_on_request():
    switches, rule = speculation(live=False), hangs_unless({"speculation"}, {"fewer_drafts"})
    answer, trials = solve(switches, rule, ["speculation"])
    assert (cure_of(answer), starts(trials), answer.causes[0].untried) == (
        {"speculation"},
        3,
        (switches[-1],),
    )
    answer, _ = search(SearchConfig(gentlest=True), runner(switches, rule), trials)
    assert (cure_of(answer), answer.causes[0].untried) == ({"fewer_drafts"}, ())


def test_a_switch_that_is_live_only_without_graphs_is_never_asked_of_an_engine_that_has_them():
    fallback, control = operator("fused")
    fused = [replace(fallback, live_beside="eager"), replace(control, implies=("eager",))]
    answer, trials = solve([*operators(8), *fused, EAGER], hangs_unless({"fused"}))
    assert (cure_of(answer), starts(trials)) == ({"fused"}, 3)
    for last, trial in itertools.pairwise(trials):
        if not trial.spec.restart and "fused" in trial.spec.names and trial.spec.names != last.spec.names:
            assert "eager" in trial.spec.names


@pytest.mark.parametrize("only_in_graphs", [True, False])
def test_a_control_that_is_live_only_without_graphs_goes_without_them(only_in_graphs):
    fallback, control = operator("in_graph")
    switches = [fallback, replace(control, live_beside="eager"), EAGER]
    answer, trials = solve(switches, hangs_unless({"in_graph"}, *[{"eager"}] * only_in_graphs), ["in_graph"])
    assert (cure_of(answer), starts(trials), answer.causes[0].race) == ({"in_graph"}, 2, False)
    assert answer.causes[0].alternatives == (EAGER,) * only_in_graphs


@pytest.mark.parametrize("at_start", [True, False])
@pytest.mark.parametrize("only_with_graphs", [True, False])
@pytest.mark.parametrize("culprit", ["attention", "op0"])
def test_a_suspected_kernel_of_a_launch_with_graphs_takes_three_starts(culprit, only_with_graphs, at_start):
    piecewise = replace(EAGER, name="piecewise", cost=40, live_beside="eager")
    attention = [replace(s, live_beside="eager") for s in operator("attention", 41, ("piecewise",))]
    on_host = [s for n in range(10) for s in operator(f"host{n}", 51, ("piecewise", "eager"))]
    switches = [*attention, *operators(4), *on_host, piecewise, replace(EAGER, implies=("piecewise",))]
    # An error at start-up leaves several suspects, while a graph's markers leave one.
    odds = {s.name: 0.02 for s in switches} | {culprit: 0.18 if at_start else 0.7}
    crash = TrialResult("crash", round=1, at_start=at_start, odds=odds)

    def rule(names, _):
        return None if culprit in names or (only_with_graphs and "eager" in names) else crash

    answer, trials = solve(switches, rule)
    assert (cure_of(answer), answer.causes[0].race) == ({culprit}, False)
    assert starts(trials) <= 3


def test_where_eager_mode_cures_the_lower_modes_are_tried_and_not_the_operators_that_bring_it():
    decode = replace(EAGER, name="decode", cost=35, live_beside="eager")
    piecewise = replace(decode, name="piecewise", cost=40, implies=("decode",))
    eager = replace(EAGER, implies=("decode", "piecewise"))
    on_host = [s for n in range(20) for s in operator(f"op{n}", 51, ("decode", "piecewise", "eager"))]
    wrong = TrialResult("wrong_output", odds=dict.fromkeys(("decode", "piecewise", "eager"), 0.25))
    answer, trials = solve(
        [decode, piecewise, eager, *on_host], lambda names, _: None if "decode" in names else wrong
    )
    assert (cure_of(answer), starts(trials)) == ({"decode"}, 3)
    assert not [name for trial in trials for name in trial.spec.names if name.startswith("op")]


def test_killed_before_its_cure_is_confirmed_it_needs_only_the_one_start_again():
    rule = hangs_unless({"op4"})
    _, whole = solve(LAUNCH, rule, ["op4"])
    answer, trials = search(SearchConfig(), runner(LAUNCH, rule), whole[:2])
    assert (cure_of(answer), starts(trials)) == ({"op4"}, starts(whole) + 1)


def test_an_engine_that_refuses_to_switch_is_restarted():
    def rule(names, spec):
        if spec.deferred or not (spec.restart or spec.purpose is Purpose.CONFIRM):
            return TrialResult(void=True, refused_live=True)
        return None if "op9" in names else "hang"

    answer, trials = solve(operators(16), rule)
    assert (cure_of(answer), sum(trial.result.void for trial in trials) <= 3) == ({"op9"}, True)


def test_live_trials_stop_counting_where_giving_a_kernel_back_does_not_bring_the_failure_back():
    started_with = set()

    def rule(names, spec):
        if spec.restart:
            started_with.clear()
            started_with.update(names)
        return None if "op9" in names | started_with else "hang"

    for suspects in (["op9"], []):
        answer, _ = solve(operators(16), rule, suspects)
        assert (cure_of(answer), answer.causes[0].race) == ({"op9"}, False)


@pytest.mark.parametrize("cause", ["eager", "in_graph"])
def test_it_tells_a_fallback_from_the_graph_mode_that_comes_with_it(cause):
    switches = [*operators(10), EAGER, *operator("in_graph", 51, implies=("eager",))]
    answer, trials = solve(switches, hangs_unless({cause}), ["in_graph"])
    assert cure_of(answer) == {cause}
    assert (answer.causes[0].race, starts(trials)) == (False, 3)
    if cause == "eager":
        assert answer.causes[0].explains.name == "in_graph"
    else:
        assert any("eager" in applied(trial.spec) and not trial.passed for trial in trials)


def test_a_fallback_that_only_synchronises_is_a_race():
    answer, _ = solve(operators(10), hangs_unless({"op3"}, {"op3=sync"}), ["op3"])
    assert [(cause.switch.name, cause.race) for cause in answer.causes] == [("op3=sync", True)]


def test_a_hang_in_eager_mode_does_not_hide_the_cure():
    def rule(names, spec):
        return None if "op8" in names and "eager" not in names else "hang"

    answer, _ = solve([*operators(9), EAGER], rule, ["eager"])
    assert cure_of(answer) == {"op8"}


@pytest.mark.parametrize("breaking", ["op0", "op5", "op19"])
def test_a_switch_that_breaks_the_launch_does_not_hide_the_cure(breaking):
    def rule(names, spec):
        return "crash" if breaking in names else None if "op12" in names else "hang"

    answer, _ = solve(operators(20), rule, [breaking])
    assert cure_of(answer) == {"op12"}
    assert not [name for name in answer.not_cleared if name != breaking]


def test_turning_a_hang_into_a_crash_is_no_cure():
    answer, _ = solve(operators(12), lambda names, spec: "crash" if "op4" in names else "hang", ["op4"])
    assert (answer.verdict, answer.cure) == (SearchVerdict.INCONCLUSIVE, ())
    assert list(answer.not_cleared) == ["op4"]


@pytest.mark.parametrize("at_start", [True, False])
@pytest.mark.parametrize("culprit", range(12))
def test_a_failure_that_switches_bring_is_no_second_fault(culprit, at_start):
    def rule(names, spec):
        if {"op1", "op2"} <= names and "eager" not in names:
            return TrialResult("crash", at_start=at_start)
        return None if f"op{culprit}" in names else "hang"

    answer, _ = solve([*operators(12), EAGER], rule, hints=False)
    assert cure_of(answer) == {f"op{culprit}"}


def test_a_second_fault_of_another_sort_behind_the_first_is_cured_too():
    def rule(names, spec):
        return "hang" if "op4" not in names else "crash" if "op9" not in names else None

    assert cure_of(solve(operators(12), rule, ["op4"])[0]) == {"op4", "op9"}


@pytest.mark.parametrize("when", range(1, 8))
def test_one_unrelated_failure_changes_nothing(when):
    count, steady = itertools.count(), hangs_unless({"op9"})
    answer, _ = solve(operators(16), lambda *both: "port in use" if next(count) == when else steady(*both))
    assert (cure_of(answer), answer.not_cleared) == ({"op9"}, {})


def test_a_switch_that_did_not_take_effect_is_not_cleared():
    def rule(names, spec):
        return TrialResult("hang", round=1, ineffective={"op2": "refused"}) if "op2" in names else "hang"

    answer, _ = solve(operators(6), rule)
    assert (answer.verdict, answer.not_cleared) == (SearchVerdict.INCONCLUSIVE, {"op2": "refused"})


def test_void_trials_count_for_nothing_and_three_in_a_row_end_it():
    count, steady = itertools.count(), hangs_unless({"op9"})
    void = TrialResult(void=True, summary="no plan")
    answer, _ = solve(operators(16), lambda *both: void if next(count) % 2 else steady(*both))
    assert cure_of(answer) == {"op9"}
    answer, trials = solve(operators(16), lambda names, spec: void if names else "hang")
    assert (answer.verdict, len(trials)) == (SearchVerdict.INCONCLUSIVE, 4)
    assert "no plan" in answer.reason


def test_no_failure_is_not_reproduced():
    answer, trials = solve(operators(5), lambda names, spec: None, attempts=3)
    assert (answer.verdict, len(trials)) == (SearchVerdict.NOT_REPRODUCED, 3)


def test_if_recording_hides_the_failure_it_goes_on_without():
    answer, trials = solve(
        operators(8), lambda names, spec: None if spec.recorded or "op5" in names else "hang"
    )
    assert (cure_of(answer), answer.recorded) == ({"op5"}, False)
    assert not any(trial.spec.recorded for trial in trials[1:])


@pytest.mark.parametrize("command", [True, False])
def test_a_failure_that_goes_away_by_itself_gets_no_cure(command):
    count = itertools.count()
    answer, _ = solve(operators(8), lambda *_: None if next(count) else "hang", ["op1"], command, attempts=3)
    assert (answer.verdict, answer.cure) == (SearchVerdict.INCONCLUSIVE, ())
    assert "conflict" in answer.reason


def test_the_budget_counts_starts_and_what_has_passed_is_only_provisional():
    answer, trials = solve(LAUNCH, hangs_unless({"op20"}), budget=2)
    assert (answer.verdict, answer.cure, starts(trials)) == (SearchVerdict.INCONCLUSIVE, (), 2)
    assert answer.provisional == [trial for trial in trials if trial.passed][-1].spec.switches
    assert next(iter(answer.open_suspects)) == "op20"


def test_the_best_that_is_known_is_provisional_until_it_is_confirmed():
    _, trials = solve(LAUNCH, hangs_unless({"variable3"}), ["variable3"])
    known = [best_known(SearchConfig(), trials[:cut], "Stopped.") for cut in range(len(trials) + 1)]
    assert [len(answer.provisional) for answer in known] == [0, 0, 1, 1, 0]
    assert [len(answer.cure) for answer in known] == [0, 0, 0, 0, 1]


def test_the_forecast_is_the_mean_of_the_searches():
    switches, config = [*SETTINGS, *operators(10)], SearchConfig()
    assert expected_starts(switches, {"op3": 0.99}, config) == 2
    assert expected_starts(switches, {"variable1": 0.99}, config) == 3
    assert 2 < expected_starts(switches, {"op3": 0.5, "variable1": 0.49}, config) < 4


def test_a_later_failure_and_a_higher_confidence_make_passing_trials_longer():
    def rounds(failing_round, confidence):
        failure = TrialResult("hang", round=failing_round)
        answer, _ = solve(
            operators(4),
            lambda names, _: None if "op0" in names else failure,
            confidence=confidence,
            insist=True,
        )
        assert answer.confidence >= confidence
        return answer.tally.rounds

    assert rounds(1, 0.95) < rounds(30, 0.95) < rounds(30, 0.99)


def test_output_that_the_reference_disproves_is_the_failure():
    def run(spec, history):
        if not history:
            return TrialResult(unchecked=True, offers=tuple(operators(8)))
        if spec.purpose is Purpose.REFERENCE:
            return TrialResult(disproves=(0,))
        return TrialResult() if "op6" in spec.names else TrialResult("wrong_output", round=1)

    answer, trials = search(SearchConfig(), run)
    assert (cure_of(answer), trials[0].result.failure) == ({"op6"}, "wrong_output")


@pytest.mark.parametrize(
    ("cards", "follows"),
    [([("1",)], "card"), ([("0", "1")], "operator"), ([("1",), ("1",), ("0",)], "operator")],
)
def test_it_tells_a_card_from_an_operator(cards, follows):
    struck = itertools.cycle(cards)

    def run(spec, history):
        if "op1" in spec.names:
            return TrialResult()
        return TrialResult(
            "hang", round=1, offers=() if history else tuple(operators(2)), cards=next(struck), card_count=2
        )

    assert search(SearchConfig(gentlest=True), run)[0].follows == follows


def test_resumed_at_any_point_it_asks_for_the_same_trials():
    def flaky(spec, history):
        lucky = random.Random(len(history)).random() < 0.3
        return runner(operators(20), hangs_unless({"op3", "op15"}, *[()] * lucky), command=True)(
            spec, history
        )

    answer, whole = search(SearchConfig(budget=200), flaky)
    assert cure_of(answer) == {"op3", "op15"}
    for cut in range(0, len(whole) + 1, 9):
        assert search(SearchConfig(budget=200), flaky, whole[:cut]) == (answer, whole)


@pytest.mark.parametrize("failure", ["hang", "wrong_output"])
def test_killed_in_any_live_trial_it_goes_on_with_a_start(failure):
    rule = hangs_unless({"op4"}, failure=failure)
    _, whole = solve(operators(8), rule)
    for cut in range(1, len(whole) - 1):
        answer, trials = search(SearchConfig(), runner(operators(8), rule), whole[:cut])
        assert (cure_of(answer), trials[cut].spec.restart) == ({"op4"}, True)
        assert starts(trials) <= starts(whole) + 2


def test_a_confirmed_cure_is_kept_when_the_budget_ends_the_search_for_a_cheaper_one():
    switches, rule = [*SETTINGS, *operators(20)], hangs_unless({"op3"}, {"variable2"})
    cures = [cure_of(solve(switches, rule, ["op3"], budget=n, gentlest=True)[0]) for n in range(2, 12)]
    assert (cures[0], cures[-1], all(cures)) == ({"op3"}, {"variable2"}, True)


@pytest.mark.parametrize("failure", ["hang", "wrong_output"])
def test_a_graph_mode_that_cannot_start_gives_way_to_the_next_lower_one(failure):
    piecewise = replace(EAGER, name="piecewise", cost=40, live=False)
    odds = {"piecewise": 0.36, "eager": 0.36, "speculation": 0.16}

    def rule(names, spec):
        if names & {"eager", "speculation"}:
            return None
        if "piecewise" in names:
            return TrialResult("crash at start-up", at_start=True)
        return TrialResult(failure, round=1, odds=odds)

    switches = [*operators(30), setting("speculation"), piecewise, replace(EAGER, implies=("piecewise",))]
    answer, trials = solve(switches, rule)
    assert cure_of(answer) == {"eager"}
    assert [trial.spec.names for trial in trials if trial.result.at_start] == [("piecewise",)]
    assert starts(trials) <= 4
