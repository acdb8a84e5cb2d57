# @package _global_
# Flips of a coin until the word HTH comes up.
params: {p: 0.5}
model:
  kind: pattern
  word: HTH
  letters: {H: p, T: 1 - p}
ask:
  wait: E(hit(complete))
  frequency: P(complete)
expect:
  wait: 1 / p + 1 / (p^2 * (1 - p))
  frequency: p^2 * (1 - p)
