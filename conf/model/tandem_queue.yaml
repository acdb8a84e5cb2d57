# @package _global_
# Two servers in line; the first is blocked while the second is full.
params: {lambda: 0.6, mu1: 1, mu2: 0.9, room: 50}
model:
  kind: rules
  time: continuous
  variables: {a: 0, b: 0}
  moves:
    arrive: {when: a < room, rate: lambda, set: {a: a + 1}}
    serve: {when: a > 0 and b < room, rate: mu1, set: {a: a - 1, b: b + 1}}
    leave: {when: b > 0, rate: mu2, set: {b: b - 1}}
ask:
  customers: E(a + b)
  empty: P(a + b == 0)
  admitted_over_served: lambda * P(a < room) / (mu2 * P(b > 0))
  first_at_second: E(hit(b > 0))
expect:
  admitted_over_served: 1
  first_at_second: 1 / lambda + 1 / mu1
