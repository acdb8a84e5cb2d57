# @package _global_
# A Markov chain given by its matrix, inline or in a file.
model:
  kind: finite_chain
  states: [sun, cloud, rain]
  matrix:
    - [0.7, 0.2, 0.1]
    - [0.3, 0.4, 0.3]
    - [0.2, 0.3, 0.5]
  start: sun
ask:
  rain_on_day_3: P(X(3) == "rain")
  wait_for_rain: E(hit(X == "rain"))
  climate: law(X)
