# @package _global_
# Of `units` that fail, `needed` must work; `crews` repair them.
params: {units: 4, needed: 2, crews: 1, lambda: 0.2, mu: 1}
model:
  kind: rules
  time: continuous
  variables: {working: units}
  moves:
    fail: {rate: lambda * working, set: {working: working - 1}}
    repair: {rate: "mu * min(units - working, crews)", set: {working: working + 1}}
  observables: {up: working >= needed}
ask:
  availability: P(up)
  reliability: P(hit(not up) > 10)
  time_to_failure: E(hit(not up))
expect:
  availability: >-
    sum(prod(lambda * (units - j) / (mu * min(j + 1, crews)) for j in range(k)) for k in range(units - needed + 1))
    / sum(prod(lambda * (units - j) / (mu * min(j + 1, crews)) for j in range(k)) for k in range(units + 1))
