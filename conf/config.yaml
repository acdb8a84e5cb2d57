defaults:
  - model: null
  - estimator: monte_carlo
  - sampler: auto
  - seeds: single
  - executor: local
  - _self_
