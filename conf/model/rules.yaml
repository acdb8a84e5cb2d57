# @package _global_
# A chain on whole numbers, by its moves: stock sold and reordered.
model:
  kind: rules
  time: continuous
  variables: {stock: 8, ordered: 0}
  moves:
    sell: {when: stock > 0, rate: 2, set: {stock: stock - 1}}
    order: {when: stock <= 3 and not ordered, rate: 5, set: {ordered: 1}}
    deliver: {when: ordered, rate: 1, set: {stock: stock + 5, ordered: 0}}
ask:
  sold_out: P(stock == 0)
  first_sold_out: E(hit(stock == 0))
