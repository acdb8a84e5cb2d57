# Linear algebra and closed forms, with no randomness.
kind: exact
