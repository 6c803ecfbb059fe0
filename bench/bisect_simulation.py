"""The search against plain ddmin, on seeded cases with flaky failures and hints that may mislead.

python -m bench.bisect_simulation [CASES]
"""

import sys
from functools import partial

from testkit.bisect_simulation import ddmin, make_case, ours, score


def main(count):
    cases = [make_case(seed) for seed in range(count)]
    rows = {
        "`ascend bisect`": (ours, cases),
        "ddmin": (ddmin, cases),
        "ddmin, 5 passes a set": (partial(ddmin, repeats=5), cases),
        "ddmin, 10 passes a set": (partial(ddmin, repeats=10), cases),
        "`ascend bisect`, longer trials are no help": (partial(ours, under_load=True), cases),
        "`ascend bisect`, each fault has its own rate": (ours, [make_case(c.seed, True) for c in cases]),
    }
    print("| Method | Right | Wrong | No answer | Median starts | 90th percentile |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (method, chosen) in rows.items():
        got = score(method, chosen)
        shares = " | ".join(f"{share:.2%}" for share in (got.right, got.wrong, got.undecided))
        print(f"| {name} | {shares} | {got.median:.0f} | {got.ninetieth:.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
