import itertools
import math
import random

import pytest

from ascend_cli.bisect.search import search
from ascend_cli.bisect.trials import Purpose, SearchConfig, SearchVerdict, Switch, SwitchKind, TrialResult
from testkit.bisect_world import EAGER, applied, cure_of, hangs_unless, operator, operators, runner, solve


def test_a_right_suspect_is_confirmed_both_ways_in_four_starts():
    answer, trials = solve(operators(40), hangs_unless({"op31"}), suspects=["op31"])
    assert (cure_of(answer), answer.verdict) == ({"op31"}, SearchVerdict.FOUND)
    assert [trial.passed for trial in trials] == [False, True, False, True]
    assert "op31=sync" in trials[2].spec.names
    assert 0.95 <= answer.confidence < 1


def test_the_confidence_comes_with_its_prior_and_with_the_figure_under_a_uniform_one():
    answer, _ = solve(operators(40), hangs_unless({"op31"}), suspects=["op31"])
    # Two failures turn Beta(1, b) into Beta(3, b), under which two trials both miss with the chance
    # b / (3 + b) * (b + 1) / (4 + b).
    assert answer.prior == (1, 0.1)
    assert answer.confidence == pytest.approx(1 - 0.1 / 3.1 * 1.1 / 4.1)
    assert answer.uniform_confidence == pytest.approx(1 - 1 / 4 * 2 / 5)


def test_where_rounds_are_no_help_the_prior_is_uniform():
    answer, trials = solve(operators(40), hangs_unless({"op31"}), suspects=["op31"], rounds_help=False)
    assert sorted(trial.passed for trial in trials) == [False] * 3 + [True] * 4
    # Three failures give Beta(4, 1), under which four trials all miss once in 70 times.
    assert answer.prior == (1, 1)
    assert answer.confidence == answer.uniform_confidence == pytest.approx(1 - 1 / 5 * 2 / 6 * 3 / 7 * 4 / 8)


@pytest.mark.parametrize("count", [1, 2, 7, 16, 32, 33, 64, 100])
def test_without_hints_one_culprit_takes_few_starts_wherever_it_stands(count):
    for place in range(count):
        answer, trials = solve(operators(count), hangs_unless({f"op{place}"}), ["op0"], hints=False)
        assert cure_of(answer) == {f"op{place}"}
        # That leaves one start for the reference, which a failure at start-up needs.
        assert len(trials) <= math.ceil(math.log2(count + 1)) + 4


def test_a_wrong_suspect_costs_one_start():
    right, misled = (solve(operators(32), hangs_unless({"op20"}), hint) for hint in ([], ["op3"]))
    assert cure_of(misled[0]) == {"op20"}
    assert len(misled[1]) <= len(right[1]) + 1


def test_independent_culprits_are_all_found():
    answer, _ = solve(operators(50), hangs_unless({"op4", "op22", "op49"}), ["op22"])
    assert cure_of(answer) == {"op4", "op22", "op49"}


def test_of_a_combination_the_cheapest_is_the_cure_and_the_others_are_named():
    settings = [Switch("aiv", SwitchKind.SETTING, 10), Switch("prefix_caching", SwitchKind.SETTING, 30)]
    rule = hangs_unless({"op7"}, {"aiv"}, {"prefix_caching"})
    answer, _ = solve([*settings, *operators(20)], rule, ["op7"])
    assert cure_of(answer) == {"aiv"}
    assert {switch.name for switch in answer.causes[0].alternatives} == {"op7", "prefix_caching"}
    assert cure_of(solve([*settings, *operators(20)], rule, ["op7"], thorough=False)[0]) == {"op7"}


def test_one_fallback_is_preferred_to_eager_mode():
    answer, _ = solve([*operators(10), EAGER], hangs_unless({"op6"}, {"eager"}), ["eager"])
    assert cure_of(answer) == {"op6"}


@pytest.mark.parametrize("cause", ["eager", "in_graph"])
def test_it_tells_a_fallback_from_the_graph_mode_that_comes_with_it(cause):
    switches = [*operators(10), EAGER, *operator("in_graph", 51, implies=("eager",))]
    answer, trials = solve(switches, hangs_unless({cause}), ["in_graph"])
    assert cure_of(answer) == {cause}
    assert not answer.causes[0].race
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
def test_a_switch_that_breaks_the_launch_is_neither_the_cure_nor_cleared(breaking):
    def rule(names, spec):
        return "crash" if breaking in names else None if "op12" in names else "hang"

    answer, _ = solve(operators(20), rule, [breaking])
    assert cure_of(answer) == {"op12"}
    assert "crash" in answer.not_cleared[breaking]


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
    # op2 is the one that is set aside, as it completes the pair.
    assert cure_of(answer) == {f"op{culprit}"} - {"op2"}
    assert answer.cure or "op2" in answer.not_cleared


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


@pytest.mark.parametrize("rounds_help", [True, False])
def test_a_failure_that_goes_away_by_itself_gets_no_cure(rounds_help):
    count = itertools.count()
    answer, _ = solve(
        operators(8), lambda *_: None if next(count) else "hang", ["op1"], rounds_help, attempts=3
    )
    assert (answer.verdict, answer.cure) == (SearchVerdict.INCONCLUSIVE, ())
    assert "conflict" in answer.reason


def test_the_budget_is_kept_and_gives_no_guess():
    answer, trials = solve(operators(100), hangs_unless({"op70"}), budget=6)
    assert (answer.verdict, answer.cure, len(trials)) == (SearchVerdict.INCONCLUSIVE, (), 6)


def test_a_later_failure_and_a_higher_confidence_make_passing_trials_longer():
    def rounds(failing_round, confidence):
        def run(spec, history):
            if "op0" in spec.names:
                return TrialResult()
            return TrialResult("hang", round=failing_round, offers=() if history else tuple(operators(4)))

        answer, trials = search(SearchConfig(confidence), run)
        assert answer.confidence >= confidence
        return trials[-1].spec.rounds

    assert rounds(1, 0.95) < rounds(5, 0.95) < rounds(5, 0.999)


def test_a_fault_that_strikes_by_chance_in_each_round_is_found():
    for seed in range(60):
        dice = random.Random(seed)
        chance, culprit = dice.choice([0.1, 0.3, 0.6]), f"op{dice.randrange(30)}"

        def run(spec, history, dice=dice, chance=chance, culprit=culprit):
            offers = () if history else tuple(operators(30))
            rounds = range(1, 1 + (spec.rounds if history else 100))
            struck = next((n for n in rounds if culprit not in spec.names and dice.random() < chance), None)
            return TrialResult(struck and "hang", round=struck, offers=offers)

        assert cure_of(search(SearchConfig(), run)[0]) == {culprit}, seed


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

    assert search(SearchConfig(), run)[0].follows == follows


def test_resumed_at_any_point_it_asks_for_the_same_trials():
    def flaky(spec, history):
        lucky = random.Random(len(history)).random() < 0.3
        return runner(operators(20), hangs_unless({"op3", "op15"}, *[()] * lucky), rounds_help=False)(
            spec, history
        )

    answer, whole = search(SearchConfig(budget=200), flaky)
    assert cure_of(answer) == {"op3", "op15"}
    for cut in range(0, len(whole) + 1, 3):
        assert search(SearchConfig(budget=200), flaky, whole[:cut]) == (answer, whole)


def test_the_second_faults_suspect_goes_before_the_first_ones_lesser_suspects():
    def run(spec, history):
        left = [name for name in ("op9", "op30") if name not in spec.names]
        offers = () if history else tuple(operators(40))
        return (
            TrialResult("hang", round=1, offers=offers, suspects=(left[:1], ("op1", "op2")))
            if left
            else TrialResult()
        )

    _, trials = search(SearchConfig(), run)
    assert [trial.spec.names for trial in trials[1:3]] == [("op9",), ("op9", "op30")]


@pytest.mark.parametrize("budget", range(20, 24))
def test_a_cheaper_cure_that_was_found_is_kept_when_the_spare_budget_ends(budget):
    settings = [Switch(f"variable{number}", SwitchKind.SETTING, cost=10) for number in range(12)]
    rule = hangs_unless({"op3"}, {"variable2"})
    answer, _ = solve([*settings, *operators(20)], rule, suspects=["op3"], budget=budget)
    assert cure_of(answer) == {"variable2"}
