# @package _global_
# People enter, each with one of `days` birthdays, until two share one.
params: {days: 365, group: 23}
model:
  kind: poisson
  rate: 1
  split: days
ask:
  shared: P(X(hit(most >= 2)) <= group)
  people: E(X(hit(most >= 2)))
  time: E(hit(most >= 2))
expect:
  shared: 1 - prod(1 - k / days for k in range(group))
