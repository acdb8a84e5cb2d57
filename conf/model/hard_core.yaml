# @package _global_
# A uniform string of bits with no two ones together.
params: {length: 12}
model:
  kind: hard_core
  grid: [1, length]
ask:
  ones: E(occupied)
expect:
  ones: >-
    sum(k * comb(length + 1 - k, k) for k in range(length + 1))
    / sum(comb(length + 1 - k, k) for k in range(length + 1))
