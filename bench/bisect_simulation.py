"""Compares the search with plain ddmin, on seeded cases with flaky failures and hints that may mislead.

python -m bench.bisect_simulation [CASES]
"""

import sys
from functools import partial

from testkit.bisect_simulation import DEFAULT_BUDGET, LARGE_BUDGET, ddmin, make_case, ours, score

# The tests use the seeds below 2,000, and the search was developed on those. Never tune it on these.
FIRST_SEED = 1_000_000
CASES = 500


def main(count):
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    cases = [make_case(seed) for seed in seeds]
    with_own_rates = [make_case(seed, own_rates=True) for seed in seeds]
    rows = {
        "`ascend bisect`": (ours, cases),
        "ddmin": (ddmin, cases),
        "ddmin, 5 passes a set": (partial(ddmin, repeats=5), cases),
        "ddmin, 10 passes a set": (partial(ddmin, repeats=10), cases),
        "`ascend bisect`, longer trials are no help": (partial(ours, under_load=True), cases),
        "`ascend bisect`, each fault has its own rate": (ours, with_own_rates),
    }
    print(f"{count} cases, with the seeds {seeds[0]} to {seeds[-1]}.")
    for budget, remark in ((DEFAULT_BUDGET, "the default"), (LARGE_BUDGET, f"`--budget {LARGE_BUDGET}`")):
        print(f"\nA budget of {budget} trials ({remark}):\n")
        print("| Method | Right | Wrong | No answer | Median starts | 90th percentile |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, (method, chosen) in rows.items():
            got = score(partial(method, budget=budget), chosen)
            shares = " | ".join(f"{share:.2%}" for share in (got.right, got.wrong, got.undecided))
            print(f"| {name} | {shares} | {got.median:.0f} | {got.ninetieth:.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else CASES)
