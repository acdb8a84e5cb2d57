"""Most runs pass the usual gate, with an ESS in the thousands, when the true ESS is 1.2.

Usage: heavy_tail.py DIR, after `sojourn run heavy_tail.yaml --out DIR`.
"""

import sys

import sojourn as sj

runs = sj.load(sys.argv[1]).query("estimator == 'mcmc'")
fooled = ((runs.rhat < 1.01) & (runs.ess_bulk > 400)).mean()
table = sj.compare(sys.argv[1]).query("full").set_index("estimator")
print(f"{fooled:.0%} pass the usual gate, with a bulk ESS near {runs.ess_bulk.median():,.0f}.")
print(table[["rank", "bias", "rmse", "coverage", "ess", "ess_exact"]].round(3))

assert fooled > 0.75 and runs.ess_bulk.median() > 2000
assert (runs.ess_exact.round(1) == 1.2).all() and (runs.verdict == "inconclusive").all()
assert table.coverage["mcmc"] < 0.75 < table.coverage["monte_carlo"]
