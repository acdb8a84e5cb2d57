# A cohort model with discounted costs: what a treatment that slows a disease costs and gains.
params:  # The figures are made up.
  risk_ratio: 0.6  # Of falling sick, under treatment.
  price: 1500  # Of a year's treatment.
  discount: 0.035
  onset: 0.15 * risk_ratio  # A param may be an expression in others.
model:
  kind: finite_chain
  states: [well, sick, dead]
  matrix:  # A step is a year. `rest` makes its row sum to 1.
    - [rest, onset, 0.02]
    - [0.1, rest, 0.12]
    - [0, 0, 1]
  start: well
  observables:  # What a year in each state brings.
    cost: {well: 500 + price, sick: 9000}
    quality: {well: 0.95, sick: 0.6}
ask:
  cost: E(total(cost / (1 + discount)^t, until=40))
  qalys: E(total(quality / (1 + discount)^t, until=40))
  after_10_years: law(X(10))
estimator: {kind: monte_carlo, paths: 20000}
sweep:  # A mapping is a cross product.
  params.risk_ratio: [0.2, 0.4, 0.6, 0.8, 1]
  params.discount: [0, 0.02, 0.04, 0.06]
