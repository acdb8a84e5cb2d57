# Independent paths, direct draws or regeneration cycles.
kind: monte_carlo
paths: 100000  # Or a target standard error, as in precision: 0.001
max_steps: 1000000
