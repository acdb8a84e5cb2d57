# Answers to standard examples from S. Chatterjee, Stochastic Processes (2022), and J. Ko's notes on
# classification of states and MCMC, computed in rational or high-precision arithmetic.
# Vectors and matrices follow the order of model.states.
- id: no_adjacent_ones_100
  model: {kind: no_adjacent_ones, d: 100, rule: pick one of the d places; flip its bit unless two ones would touch}
  question: Find its mean and variance.
  answers: {mean: 27.792106629502143, variance: 9.043157348199141}
- id: no_adjacent_ones_run_length
  model: {kind: no_adjacent_ones, d: 100, rule: pick one of the d places; flip its bit unless two ones would touch, start: all zeros}
  question: The estimate averages the count over X_1..X_n. Find the asymptotic variance v, sqrt(v/n) for n = 10^4 and 10^5, and the mean of the estimate for the same n. (Solved exactly for d <= 23 and extended
    linearly in d, which is good to 6 digits; simulation at d = 100 agrees.)
  answers:
    asymptotic_variance: 617.383
    asymptotic_sd: [0.248472, 0.0785737]
    estimate_mean: [27.71054, 27.78395]
  rel_tol: 1.0e-05
- id: no_adjacent_ones_4
  model:
    kind: no_adjacent_ones
    d: 4
    rule: pick one of the d places; flip its bit unless two ones would touch
    states: ['0000', '0001', '0010', '0100', '0101', '1000', '1001', '1010']
    P:
    - ['0', 1/4, 1/4, 1/4, '0', 1/4, '0', '0']
    - [1/4, 1/4, '0', '0', 1/4, '0', 1/4, '0']
    - [1/4, '0', 1/2, '0', '0', '0', '0', 1/4]
    - [1/4, '0', '0', 1/2, 1/4, '0', '0', '0']
    - ['0', 1/4, '0', 1/4, 1/2, '0', '0', '0']
    - [1/4, '0', '0', '0', '0', 1/4, 1/4, 1/4]
    - ['0', 1/4, '0', '0', '0', 1/4, 1/2, '0']
    - ['0', '0', 1/4, '0', '0', 1/4, '0', 1/2]
  question: Find period, stationary, reversible, mixing_time, mean, variance, asymptotic_variance, autocorrelation_time, spectral_gap.
  given:
    f: [0, 1, 1, 1, 2, 1, 2, 2]
  answers:
    period: 1
    stationary: [0.125, 0.125, 0.125, 0.125, 0.125, 0.125, 0.125, 0.125]
    reversible: true
    mixing_time: 5
    mean: 1.25
    variance: 0.4375
    asymptotic_variance: 0.8671875
    autocorrelation_time: 1.9821428571428572
    spectral_gap: 0.18825509907063323
- id: hard_squares_4
  model:
    kind: hard_core
    grid: [4, 4]
    boundary: free
    law: uniform
  question: Find the number of grids and the mean number of ones.
  answers: {count: 1234, mean: 4.06482982171799}
- id: power_law
  model:
    kind: metropolis_hastings
    target: k^-a on 1..M
    M: 10
    a: 2
    proposal: k - 1 or k + 1 with chance 1/2 each; a step off either end proposes k itself
    states: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  question: Find stationary, reversible, mixing_time, mean, variance, asymptotic_variance, autocorrelation_time, spectral_gap. Find the acceptance_rate.
  given:
    f: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  answers:
    stationary: [0.6452579827864142, 0.16131449569660358, 0.0716953314207127, 0.04032862392415089, 0.02581031931145657, 0.017923832855178175, 0.01316853026094723, 0.010082155981037722, 0.007966147935634745,
      0.006452579827864143]
    reversible: true
    mixing_time: 43
    mean: 1.8899401472010016
    variance: 2.8807060678619996
    asymptotic_variance: 126.97082457177162
    autocorrelation_time: 44.076286014840356
    spectral_gap: 0.041032565437236115
    acceptance_rate: 0.6805972985207249
- id: power_law_burn_in
  model:
    kind: metropolis_hastings
    target: k^-a on 1..M
    M: 10
    a: 2
    proposal: k - 1 or k + 1 with chance 1/2 each; a step off either end proposes k itself
    states: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  question: Find mean, tv_distance. From X_0 = 10 find the mean of the average of f over X_(b+1)..X_200 for burn-in b = 0, 50, 100.
  given:
    start: 10
    n: 50
    f: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  answers:
    mean: 1.8899401472010016
    tv_distance: 0.18591448699009122
    estimate_mean: [2.896434637964454, 2.0623273658414445, 1.921346240063081]
- id: metropolis_hastings_asymmetric
  model:
    kind: metropolis_hastings
    weights: ['1', '2', '3']
    proposal:
    - [1/4, 1/4, 1/2]
    - [3/5, '0', 2/5]
    - [1/2, 1/3, 1/6]
    rule: P is the resulting kernel
    states: [0, 1, 2]
    P:
    - [1/4, 1/4, 1/2]
    - [1/8, 19/40, 2/5]
    - [1/6, 4/15, 17/30]
  question: Find stationary, reversible, spectral_gap. Find the acceptance_rate.
  answers:
    stationary: [0.16666666666666666, 0.3333333333333333, 0.5]
    reversible: true
    spectral_gap: 0.7863382475162513
    acceptance_rate: 0.6416666666666667
- id: metropolis_hastings_one_way
  model:
    kind: metropolis_hastings
    weights: ['1', '2', '3']
    proposal:
    - [1/2, 1/2, '0']
    - ['0', 1/2, 1/2]
    - [1/2, '0', 1/2]
    rule: P is the resulting kernel
    states: [0, 1, 2]
    P:
    - ['1', '0', '0']
    - ['0', '1', '0']
    - ['0', '0', '1']
  question: Find classes.
  answers:
    classes:
    - [0]
    - [1]
    - [2]
- id: metropolis_hastings_periodic
  model:
    kind: metropolis_hastings
    weights: ['1', '1']
    proposal:
    - ['0', '1']
    - ['1', '0']
    rule: P is the resulting kernel
    states: [0, 1]
    P:
    - ['0', '1']
    - ['1', '0']
  question: Find period, stationary, limit_matrix. Find the acceptance_rate.
  answers:
    period: 2
    stationary: [0.5, 0.5]
    limit_matrix: null
    acceptance_rate: 1.0
- id: cipher_three_letters
  model:
    kind: metropolis_hastings
    letters: [1, 2, 3]
    bigram:
    - [1/10, 7/10, 1/5]
    - [1/5, 1/10, 7/10]
    - [3/5, 3/10, 1/10]
    ciphertext: [3, 1, 2, 3, 2]
    target: key g1 g2 g3 enciphers letter i as gi; its weight is the chance of the deciphered text under the bigram chain with a uniform first letter
    proposal: swap two distinct entries of the key
    states: ['123', '132', '213', '231', '312', '321']
    P:
    - [401/441, 2/63, 4/147, '0', '0', 2/63]
    - [1/3, '0', '0', 1/3, 1/3, '0']
    - [1/3, '0', '0', 1/3, 1/3, '0']
    - ['0', 1/21, 2/49, 127/147, '0', 1/21]
    - ['0', 1/21, 2/49, '0', 127/147, 1/21]
    - [1/3, '0', '0', 1/3, 1/3, '0']
  question: Find period, stationary, spectral_gap. Find the acceptance_rate.
  answers:
    period: 1
    stationary: [0.3838120104438642, 0.03655352480417755, 0.031331592689295036, 0.2558746736292428, 0.2558746736292428, 0.03655352480417755]
    spectral_gap: 0.10537005492593686
    acceptance_rate: 0.20887728459530025
- id: normal_uniform_proposal
  model: {kind: random_walk_metropolis, target: standard normal, proposal: 'uniform on (x - 1, x + 1)'}
  question: At stationarity find the acceptance_rate, E X^2, Pr(X <= 1) and the lag-1 autocorrelation of X.
  answers: {acceptance_rate: 0.8045828920005066, second_moment: 1.0, at_most_1: 0.8413447460685429, lag1_autocorrelation: 0.8818539522028269}
- id: normal_uniform_proposal_noise
  model: {kind: random_walk_metropolis, target: standard normal, proposal: 'uniform on (x - 1, x + 1)'}
  question: Find the asymptotic_variance of the average of X (here also its autocorrelation_time).
  answers: {asymptotic_variance: 16.4856}
  rel_tol: 1.0e-05
- id: bivariate_gibbs_systematic
  model: {kind: gibbs, target: 'bivariate normal, means 0, variances 1, correlation 4/5', scan: 'draw x given y, then y given the new x'}
  question: At stationarity find E XY, Pr(X > 0, Y > 0), and the lag-1 autocorrelation and autocorrelation_time of X. From (0, 0) find Var X_2.
  answers: {mean_xy: 0.8, orthant: 0.39758361765043326, lag1_autocorrelation: 0.64, autocorrelation_time: 4.555555555555555, variance_x2: 0.737856}
- id: bivariate_gibbs_random
  model: {kind: gibbs, target: 'bivariate normal, means 0, variances 1, correlation 4/5', scan: 'redraw x or y, chance 1/2 each'}
  question: At stationarity find the lag-1 autocorrelation and autocorrelation_time of X.
  answers: {lag1_autocorrelation: 0.82, autocorrelation_time: 17.22222222222222}
- id: gibbs_table_systematic
  model:
    kind: gibbs
    target: [2/5, 1/10, 1/5, 3/10]
    labels: xy
    states: ['00', '01', '10', '11']
    P:
    - [8/15, 2/15, 2/15, 1/5]
    - [1/5, 1/20, 3/10, 9/20]
    - [8/15, 2/15, 2/15, 1/5]
    - [1/5, 1/20, 3/10, 9/20]
  question: Find stationary, reversible, spectral_gap, mean, asymptotic_variance.
  given:
    f: [0, 0, 1, 1]
  answers:
    stationary: [0.4, 0.1, 0.2, 0.3]
    reversible: false
    spectral_gap: 0.8333333333333334
    mean: 0.5
    asymptotic_variance: 0.35
- id: gibbs_table_random
  model:
    kind: gibbs
    target: [2/5, 1/10, 1/5, 3/10]
    labels: xy
    states: ['00', '01', '10', '11']
    P:
    - [11/15, 1/10, 1/6, '0']
    - [2/5, 9/40, '0', 3/8]
    - [1/3, '0', 11/30, 3/10]
    - ['0', 1/8, 1/5, 27/40]
  question: Find stationary, reversible, spectral_gap, mean, asymptotic_variance.
  given:
    f: [0, 0, 1, 1]
  answers:
    stationary: [0.4, 0.1, 0.2, 0.3]
    reversible: true
    spectral_gap: 0.2958758547680685
    mean: 0.5
    asymptotic_variance: 1.15
- id: colouring_path
  model:
    kind: colouring
    edges:
    - [0, 1]
    - [1, 2]
    colours: 3
    rule: pick a node, then a colour uniformly among those its neighbours do not use
    states: ['010', '012', '020', '021', '101', '102', '120', '121', '201', '202', '210', '212']
  question: Find period, stationary, reversible, mean, asymptotic_variance, spectral_gap, mixing_time.
  given:
    f: [1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 1]
  answers:
    period: 1
    stationary: [0.08333333333333333, 0.08333333333333333, 0.08333333333333333, 0.08333333333333333, 0.08333333333333333, 0.08333333333333333, 0.08333333333333333, 0.08333333333333333, 0.08333333333333333,
      0.08333333333333333, 0.08333333333333333, 0.08333333333333333]
    reversible: true
    mean: 0.5
    asymptotic_variance: 0.5
    spectral_gap: 0.08097717844411816
    mixing_time: 13
- id: colouring_frozen
  model:
    kind: colouring
    edges:
    - [0, 1]
    - [1, 2]
    - [0, 2]
    colours: 3
    rule: pick a node, then a colour uniformly among those its neighbours do not use
    states: ['012', '021', '102', '120', '201', '210']
  question: Find classes.
  answers:
    classes:
    - ['012']
    - ['021']
    - ['102']
    - ['120']
    - ['201']
    - ['210']
- id: colouring_cycle
  model:
    kind: colouring
    edges:
    - [0, 1]
    - [1, 2]
    - [2, 3]
    - [3, 4]
    - [4, 0]
    colours: 4
    rule: pick a node, then a colour uniformly among those its neighbours do not use
  question: Count them and find the chance that nodes 0 and 2 match.
  answers: {count: 240, match_probability: 0.3}
- id: ising_3x3_positive
  model:
    kind: ising
    grid: [3, 3]
    boundary: free
    beta: '0.4'
    law: spins +1/-1, weight exp(beta * sum over edges of s_i s_j), no field
  question: Find log Z and the means of the edge sum, |total spin| and (total spin)^2.
  answers: {log_z: 7.26765277035935, mean_edge_sum: 5.440897733274153, mean_abs_spin: 4.873564038470749, mean_square_spin: 31.288745303374974}
- id: ising_3x3_zero
  model:
    kind: ising
    grid: [3, 3]
    boundary: free
    beta: '0'
    law: spins +1/-1, weight exp(beta * sum over edges of s_i s_j), no field
  question: Find log Z and the means of the edge sum, |total spin| and (total spin)^2.
  answers: {log_z: 6.238324625039508, mean_edge_sum: 0.0, mean_abs_spin: 2.4609375, mean_square_spin: 9.0}
- id: ising_3x3_negative
  model:
    kind: ising
    grid: [3, 3]
    boundary: free
    beta: '-0.4'
    law: spins +1/-1, weight exp(beta * sum over edges of s_i s_j), no field
  question: Find log Z and the means of the edge sum, |total spin| and (total spin)^2.
  answers: {log_z: 7.26765277035935, mean_edge_sum: -5.440897733274153, mean_abs_spin: 1.544685372194602, mean_square_spin: 3.397129869226631}
- id: ising_4x4_positive
  model:
    kind: ising
    grid: [4, 4]
    boundary: free
    beta: '0.3'
    law: spins +1/-1, weight exp(beta * sum over edges of s_i s_j), no field
  question: Find log Z and the means of the edge sum, |total spin| and (total spin)^2.
  answers: {log_z: 12.2270499262132, mean_edge_sum: 7.952222654606421, mean_abs_spin: 5.832047210009042, mean_square_spin: 49.85446034379409}
- id: ising_gibbs_square
  model:
    kind: ising
    grid: [2, 2]
    boundary: free
    beta: '0.5'
    scan: one uniformly chosen spin per step
    law: spins +1/-1, weight exp(beta * sum over edges of s_i s_j), no field
  question: Find the chance that a redrawn spin is +1 when its neighbours sum to -2, 0, 2, and the spectral_gap.
  answers:
    up_probability: [0.11920292202211756, 0.5, 0.8807970779778824]
    spectral_gap: 0.05960146101105878
