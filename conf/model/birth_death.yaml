# @package _global_
# A chain on 0, 1, 2, ... that moves up or down by one.
model:
  kind: birth_death
  time: continuous
  birth: 1
  death: 2
  start: 0
ask:
  size_at_5: E(X(5))
  time_to_4: E(hit(X >= 4))
  long_run_size: E(X)
