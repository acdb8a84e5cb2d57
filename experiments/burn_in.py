"""Burn-in removes the bias of the start, by just as much as the kernel says.

Usage: burn_in.py DIR, after `sojourn run burn_in.yaml --out DIR`.
"""

import sys

import sojourn as sj

rows = sj.load(sys.argv[1])
predicted = rows.groupby("estimator.burn_in").bias_exact.first()
table = sj.compare(sys.argv[1]).query("full").set_index("estimator.burn_in")
table = table.assign(predicted=predicted).sort_values("predicted", ascending=False)
print(table[["predicted", "bias", "bias_se", "rmse"]].round(4))

assert list(table.index) == ["0", "10", "30", "auto", "500"]
assert ((table.bias - table.predicted).abs() < 4 * table.bias_se).all()
# The settings share their streams, so the fall is measured seed by seed.
estimates = rows.pivot(index="seed", columns="estimator.burn_in", values="estimate")
fall = estimates["0"] - estimates["auto"]
assert fall.mean() > 4 * fall.sem()
