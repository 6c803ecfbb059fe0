import pytest

from testkit.bisect_simulation import Case, ddmin, make_case, ours, score


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_flaky_cases_are_answered_rightly_and_ddmin_gets_them_wrong(count):
    cases = [make_case(seed) for seed in range(count)]
    got, plain = score(ours, cases), score(ddmin, cases)
    assert got.right >= 0.95
    assert got.wrong <= 0.01
    assert plain.wrong > 0.2


def test_the_peer_is_right_where_nothing_is_flaky():
    for seed in range(30):
        case = make_case(seed)
        steady = Case(seed, case.names[:], case.faults, (1.0,) * len(case.faults), case.hints)
        cure, _ = ddmin(steady)
        assert cure is None or steady.is_smallest_cure(cure)
        assert steady.is_smallest_cure(ours(steady)[0])
