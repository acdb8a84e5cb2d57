defaults:
  - model: null
  - estimator: monte_carlo
  - sampler: auto
  - seeds: single
  - _self_
