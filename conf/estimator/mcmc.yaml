# Long-run averages along a few chains, after a burn-in.
kind: mcmc
chains: 4
draws: 10000
burn_in: null  # A tenth of the draws; or a number of steps, or auto.
