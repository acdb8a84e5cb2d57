# @package _global_
# Buses come at random, `gap` apart on average. The gap in which you arrive is about twice that.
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
