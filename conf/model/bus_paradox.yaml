# @package _global_
# Buses at random, `gap` apart on average. You arrive in twice that gap.
params: {gap: 10, now: 50}
model:
  kind: poisson
  rate: 1 / gap
ask:
  wait: E(next_jump(now) - now)
  since_last: E(now - last_jump(now))
  your_gap: E(next_jump(now) - last_jump(now))
expect:
  wait: gap
  since_last: gap * (1 - exp(-now / gap))
  your_gap: gap * (2 - exp(-now / gap))
