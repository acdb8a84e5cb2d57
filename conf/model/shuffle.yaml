# @package _global_
# Riffle shuffles of a deck: seven bring 52 cards near random.
params: {cards: 52, steps: 3}
model:
  kind: shuffle
  method: riffle
  cards: cards
ask:
  distance: tv(k) for k in range(5, 10)
  rising: E(rising(steps))
  fixed: E(fixed(steps))
expect:
  fixed: sum(2^(-j * steps) for j in range(cards))
