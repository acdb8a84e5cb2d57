# @package _global_
# A random card of a deck is moved to the top.
params: {cards: 52, steps: 20}
model:
  kind: shuffle
  method: random_to_top
  cards: cards
ask:
  mixing: mixing_time(0.25)
  bottom_card_stays: P(max(place == 1, until=steps) == 0)
expect:
  bottom_card_stays: (1 - 1 / cards)^steps
