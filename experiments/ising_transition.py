"""The magnetization rises fastest, and the chain is slowest, near the critical point.

Usage: ising_transition.py DIR, after `sojourn run ising_transition.yaml --out DIR`.
"""

import sys

import sojourn as sj

table = sj.compare(sys.argv[1]).query("full").set_index("params.beta").sort_index()
print(table[["truth", "mean", "ess"]].round(4))

assert table.truth[0.1] < 0.2 and table.truth[0.8] > 0.99
assert 0.35 < table.ess.idxmin() < 0.5
assert table.ess.min() < table.ess[0.1] / 3
assert not (sj.check(sys.argv[1]).verdict == "fail").any()
