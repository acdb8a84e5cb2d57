# @package _global_
# Two different cards of a deck change places.
params: {cards: 52, steps: 20}
model:
  kind: shuffle
  method: transpositions
  cards: cards
ask:
  period: period
  fixed: E(fixed(steps))
expect:
  period: 2
  fixed: 1 + (cards - 1) * (1 - 2 / (cards - 1))^steps
