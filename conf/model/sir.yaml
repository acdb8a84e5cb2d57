# @package _global_
# The epidemic in continuous time: infection at beta, recovery at gamma.
params: {n: 50, first: 1, beta: 2, gamma: 1}
model:
  kind: rules
  time: continuous
  variables: {susceptible: n, infected: first, recovered: 0}
  moves:
    infect:
      rate: beta * susceptible * infected / (n + first)
      set: {susceptible: susceptible - 1, infected: infected + 1}
    recover:
      rate: gamma * infected
      set: {infected: infected - 1, recovered: recovered + 1}
ask:
  trajectory: E(infected(k)) for k in range(1, 6)
  final_size: E(n - susceptible(hit(infected == 0)))
  no_spread: P(susceptible(hit(infected == 0)) == n)
  duration: E(hit(infected == 0))
expect:
  no_spread: (gamma / (gamma + beta * n / (n + first)))^first
