"""At equal cost tempering is far better, and R-hat gives plain Metropolis away.

Usage: two_modes.py DIR, after `sojourn run two_modes.yaml --out DIR`.
"""

import sys

import sojourn as sj

table = sj.compare(sys.argv[1]).query("full").set_index("sampler")
print(table[["rank", "error_at_budget", "bias", "coverage", "rhat"]].round(3))

plain, tempered = table.loc["metropolis"], table.loc["tempering"]
assert tempered["rank"] == 1 and "not mixed" in plain.note
assert plain.error_at_budget > 10 * tempered.error_at_budget
assert plain.rhat > 1.1 and tempered.rhat < 1.01
