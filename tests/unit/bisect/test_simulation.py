from functools import partial

import pytest

from testkit.bisect_simulation import DEFAULT_BUDGET, LARGE_BUDGET, Case, ddmin, make_case, ours, score


def test_at_the_default_budget_a_flaky_case_gets_the_right_answer_or_none():
    cases = [make_case(seed) for seed in range(60)]
    got, plain = score(ours, cases), score(ddmin, cases)
    assert got.right >= 0.55
    assert got.wrong <= 0.01
    assert got.ninetieth <= DEFAULT_BUDGET
    assert plain.wrong > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("count", [200, 2000])
def test_at_a_large_budget_flaky_cases_are_answered_rightly_and_ddmin_gets_them_wrong(count):
    cases = [make_case(seed) for seed in range(count)]
    got, plain = (score(partial(method, budget=LARGE_BUDGET), cases) for method in (ours, ddmin))
    assert got.right >= 0.95
    assert got.wrong <= 0.01
    assert plain.wrong > 0.2


def test_the_peer_is_right_where_nothing_is_flaky():
    for seed in range(30):
        case = make_case(seed)
        steady = Case(seed, case.names[:], case.faults, (1.0,) * len(case.faults), case.hints)
        cure, _ = ddmin(steady, LARGE_BUDGET)
        assert cure is None or steady.is_smallest_cure(cure)
        assert steady.is_smallest_cure(ours(steady, LARGE_BUDGET)[0])
