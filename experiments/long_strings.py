"""Every sampler finds the mean of 27.7921 that the transfer matrix gives.

Usage: long_strings.py DIR, after `sojourn run long_strings.yaml --out DIR`.
"""

import sys

import sojourn as sj

table = sj.compare(sys.argv[1]).query("full")
print(table[["sampler", "sampler.scan", "truth", "mean", "bias_se", "rank"]].round(4))

assert (table.truth.round(4) == 27.7921).all()
assert (table.bias.abs() < 4 * table.bias_se).all()
