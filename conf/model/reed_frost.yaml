# @package _global_
# The chain-binomial epidemic: each contact infects with chance z.
params: {n: 20, first: 1, z: 0.1, days: 5}
model:
  kind: rules
  time: discrete
  variables: {susceptible: n, infected: first, recovered: 0}
  moves:
    spread:
      when: infected > 0
      probability: 1
      set:
        recovered: recovered + infected
        infected: binomial(susceptible, 1 - (1 - z)^infected)
        susceptible: susceptible - infected
ask:
  trajectory: E(infected(k)) for k in range(1, days + 1)
  final_size: E(n - susceptible(hit(infected == 0)))
  no_spread: P(susceptible(hit(infected == 0)) == n)
  duration: E(hit(infected == 0))
expect:
  no_spread: (1 - z)^(n * first)
