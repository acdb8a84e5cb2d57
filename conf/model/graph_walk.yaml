# @package _global_
# A walk on an undirected graph, here a triangle with a tail.
model:
  kind: finite_chain
  edges: [[0, 1], [0, 2], [1, 2], [2, 3], [3, 4]]
  directed: false
  start: 0
ask:
  long_run: law(X)
  return_time: E(return_time(X == 0))
expect:  # A vertex's share is its degree over the sum of all degrees.
  long_run: (3 if value == 2 else 1 if value == 4 else 2) / 10
  return_time: 10 / 2
