# Seed 0.
count: 1
