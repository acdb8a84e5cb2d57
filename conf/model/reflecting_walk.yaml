# @package _global_
# A fair walk on 0 .. N that bounces off both ends.
params: {N: 4}
model:
  kind: birth_death
  time: discrete
  birth: 1 if n == 0 else 1/2
  death: 1 if n == N else 1/2
  capacity: N
  start: 0
ask:
  crossing: E(hit(X == N))
  at_the_wall: P(X == 0)
  period: period
expect:
  crossing: N^2
  at_the_wall: 1 / (2 * N)
  period: 2
