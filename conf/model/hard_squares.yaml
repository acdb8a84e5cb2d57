# @package _global_
# A uniform grid of bits in which no two ones share a side.
model:
  kind: hard_core
  grid: [4, 4]
ask:
  ones: E(occupied)
