# @package _global_
# Keys to a three-letter substitution cipher, scored by letter pairs.
model:
  kind: cipher
  alphabet: abc
  pairs: [[0.1, 0.7, 0.2], [0.2, 0.1, 0.7], [0.6, 0.3, 0.1]]
  ciphertext: cabcb
ask:
  fit: E(log_likelihood)
