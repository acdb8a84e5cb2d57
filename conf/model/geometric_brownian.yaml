# @package _global_
# A price whose mean grows at rate r, with volatility sigma.
params: {r: 0.05, sigma: 0.2, price: 100, strike: 110, years: 1}
model:
  kind: geometric_brownian
  drift: r
  sigma: sigma
  start: price
ask:
  mean: E(X(years))
  call: E(exp(-r * years) * max(X(years) - strike, 0))
  touches_strike: P(hit(X == strike) <= years)
expect:
  mean: price * exp(r * years)
  call: >-
    price * Phi((log(price / strike) + (r + sigma^2 / 2) * years) / (sigma * sqrt(years)))
    - strike * exp(-r * years) * Phi((log(price / strike) + (r - sigma^2 / 2) * years) / (sigma * sqrt(years)))
