"""For each update, a systematic scan is worth 1.5 to 2 times a random one.

Usage: gibbs_scan.py DIR, after `sojourn run gibbs_scan.yaml --out DIR`.
"""

import sys

import sojourn as sj

table = sj.compare(sys.argv[1]).query("full")
table["worth"] = table.ess_exact / table.evaluations
worth = table.pivot(index="params.rho", columns="sampler.scan", values="worth")
print(worth.assign(ratio=worth.systematic / worth.random).round(4))

assert (worth.systematic / worth.random).between(1.499, 2).all()
assert worth.systematic.is_monotonic_decreasing and worth.random.is_monotonic_decreasing
assert (table.ess / table.ess_exact).between(0.8, 1.25).all()
