"""The likeliest key found gives a text that can be read.

Usage: cipher.py DIR, after `sojourn run cipher.yaml --out DIR`.
"""

import sys

import sojourn as sj

rows = sj.load(sys.argv[1]).sort_values("estimate")
print(rows[["sampler", "seed", "estimate", "rhat"]].round(2))
decoding = rows.note.iloc[-1].partition("best decoding found: ")[2]
print(decoding)

words = "hidden the money under the third stone of the garden wall where the path turns down"
assert sum(word in decoding.split() for word in words.split()) >= 13
