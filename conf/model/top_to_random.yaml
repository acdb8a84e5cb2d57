# @package _global_
# The top card of a deck is put back at a random place.
params: {cards: 52}
model:
  kind: shuffle
  method: top_to_random
  cards: cards
ask:
  mixing: mixing_time(0.25)
  bottom_card_rises: E(hit(place == 1))
expect:
  bottom_card_rises: sum(cards / j for j in range(1, cards))
