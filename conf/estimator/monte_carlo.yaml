# Independent paths, direct draws or regeneration cycles.
kind: monte_carlo
paths: 100000
max_steps: 1000000
