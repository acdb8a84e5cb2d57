# @package _global_
# A uniform colouring of a pentagon in which neighbours differ.
params: {colours: 4}
model:
  kind: colouring
  edges: [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0]]
  colours: colours
ask:
  match: P(X[0] == X[2])
expect:
  match: (colours - 1) / ((colours - 1)^2 + 1)
