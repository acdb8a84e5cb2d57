# Answers to standard examples from S. Chatterjee, Stochastic Processes (2022), and J. Ko's notes on
# classification of states and MCMC, computed in rational or high-precision arithmetic.
# Vectors and matrices follow the order of model.states.
- id: frog_long_run
  model:
    kind: matrix
    states: [0, 1]
    P:
    - [9/10, 1/10]
    - [1/5, 4/5]
  question: Find period, stationary, limit_matrix, reversible, mean_return_time, mean_hitting_time.
  given:
    target: [1]
  answers:
    period: 1
    stationary: [0.6666666666666666, 0.3333333333333333]
    limit_matrix:
    - [0.6666666666666666, 0.3333333333333333]
    - [0.6666666666666666, 0.3333333333333333]
    reversible: true
    mean_return_time: [1.5, 3.0]
    mean_hitting_time: [10.0, 0.0]
- id: frog_n_step
  model:
    kind: matrix
    states: [0, 1]
    P:
    - [9/10, 1/10]
    - [1/5, 4/5]
  question: Find n_step_matrix, tv_distance. With X_0 drawn from (1/4, 3/4), find the law of X_3, Pr(X_0..X_3 = 0,0,1,1) and Pr(X_1 = 0, X_3 = 1, X_8 = 1).
  given: {start: 0, n: 5}
  answers:
    n_step_matrix:
    - [0.72269, 0.27731]
    - [0.55462, 0.44538]
    tv_distance: 0.056023333333333335
    law_of_x3: [0.52375, 0.47625]
    path_probability: 0.018
    skeleton_probability: 0.028392975
- id: frog_time_average
  model:
    kind: matrix
    states: [0, 1]
    P:
    - [9/10, 1/10]
    - [1/5, 4/5]
  question: Find mean, variance, asymptotic_variance, autocorrelation_time, spectral_gap, mixing_time. From X_0 = 0, find the mean of the average of f over X_0..X_99 and over X_20..X_99 (burn-in 20). Find
    the stationary autocorrelations at lags 1, 2, 5.
  given:
    f: [0, 1]
  answers:
    mean: 0.3333333333333333
    variance: 0.2222222222222222
    asymptotic_variance: 1.2592592592592593
    autocorrelation_time: 5.666666666666667
    spectral_gap: 0.3
    mixing_time: 3
    average_0_99: 0.32222222222222224
    average_20_99: 0.33332225107412533
    autocorrelations: [0.7, 0.49, 0.16807]
- id: two_state_oscillating
  model:
    kind: matrix
    states: [0, 1]
    P:
    - [1/5, 4/5]
    - [3/5, 2/5]
  question: Find stationary, n_step_matrix, spectral_gap, mean_return_time.
  given: {n: 5}
  answers:
    stationary: [0.42857142857142855, 0.5714285714285714]
    n_step_matrix:
    - [0.42272, 0.57728]
    - [0.43296, 0.56704]
    spectral_gap: 0.6
    mean_return_time: [2.3333333333333335, 1.75]
- id: two_state_return_sticky
  model:
    kind: matrix
    states: [0, 1]
    P:
    - [9/10, 1/10]
    - [1/10, 9/10]
  question: 'Find mean_return_time. For T = min{n >= 1: X_n = 0} from X_0 = 0, find Pr(T = 1..4) and Var T.'
  answers:
    mean_return_time: [2.0, 2.0]
    return_pmf: [0.9, 0.01, 0.009, 0.0081]
    return_variance: 18.0
- id: two_state_return_jumpy
  model:
    kind: matrix
    states: [0, 1]
    P:
    - [1/10, 9/10]
    - [9/10, 1/10]
  question: 'Find mean_return_time. For T = min{n >= 1: X_n = 0} from X_0 = 0, find Pr(T = 1..4) and Var T.'
  answers:
    mean_return_time: [2.0, 2.0]
    return_pmf: [0.1, 0.81, 0.081, 0.0081]
    return_variance: 0.2222222222222222
- id: iid_sequence
  model:
    kind: matrix
    states: [0, 1, 2]
    P:
    - [1/2, 1/3, 1/6]
    - [1/2, 1/3, 1/6]
    - [1/2, 1/3, 1/6]
  question: Find stationary, limit_matrix, mixing_time, variance, asymptotic_variance.
  given:
    f: [0, 1, 2]
  answers:
    stationary: [0.5, 0.3333333333333333, 0.16666666666666666]
    limit_matrix:
    - [0.5, 0.3333333333333333, 0.16666666666666666]
    - [0.5, 0.3333333333333333, 0.16666666666666666]
    - [0.5, 0.3333333333333333, 0.16666666666666666]
    mixing_time: 1
    variance: 0.5555555555555556
    asymptotic_variance: 0.5555555555555556
- id: flip_chain
  model:
    kind: matrix
    states: [0, 1]
    P:
    - ['0', '1']
    - ['1', '0']
  question: Find period, stationary, limit_matrix, cesaro_limit, spectral_gap.
  answers:
    period: 2
    stationary: [0.5, 0.5]
    limit_matrix: null
    cesaro_limit:
    - [0.5, 0.5]
    - [0.5, 0.5]
    spectral_gap: 0.0
- id: identity_chain
  model:
    kind: matrix
    states: [0, 1]
    P:
    - ['1', '0']
    - ['0', '1']
  question: Find classes, closed_classes, class_periods, stationary_by_class, limit_matrix.
  answers:
    classes:
    - [0]
    - [1]
    closed_classes:
    - [0]
    - [1]
    class_periods: [1, 1]
    stationary_by_class:
    - [1.0, 0.0]
    - [0.0, 1.0]
    limit_matrix:
    - [1.0, 0.0]
    - [0.0, 1.0]
- id: three_cycle
  model:
    kind: matrix
    states: [1, 2, 3]
    P:
    - ['0', '1', '0']
    - ['0', '0', '1']
    - ['1', '0', '0']
  question: Find period, stationary, reversible, limit_matrix, mean_return_time.
  answers:
    period: 3
    stationary: [0.3333333333333333, 0.3333333333333333, 0.3333333333333333]
    reversible: false
    limit_matrix: null
    mean_return_time: [3.0, 3.0, 3.0]
- id: reflecting_walk
  model:
    kind: matrix
    states: [0, 1, 2, 3, 4]
    P:
    - ['0', '1', '0', '0', '0']
    - [1/2, '0', 1/2, '0', '0']
    - ['0', 1/2, '0', 1/2, '0']
    - ['0', '0', 1/2, '0', 1/2]
    - ['0', '0', '0', '1', '0']
  question: Find classes, period, stationary, reversible, limit_matrix, mean_return_time. Find the limits of P^n along even n and along odd n.
  answers:
    classes:
    - [0, 1, 2, 3, 4]
    period: 2
    stationary: [0.125, 0.25, 0.25, 0.25, 0.125]
    reversible: true
    limit_matrix: null
    mean_return_time: [8.0, 4.0, 4.0, 4.0, 8.0]
    even_limit:
    - [0.25, 0.0, 0.5, 0.0, 0.25]
    - [0.0, 0.5, 0.0, 0.5, 0.0]
    - [0.25, 0.0, 0.5, 0.0, 0.25]
    - [0.0, 0.5, 0.0, 0.5, 0.0]
    - [0.25, 0.0, 0.5, 0.0, 0.25]
    odd_limit:
    - [0.0, 0.5, 0.0, 0.5, 0.0]
    - [0.25, 0.0, 0.5, 0.0, 0.25]
    - [0.0, 0.5, 0.0, 0.5, 0.0]
    - [0.25, 0.0, 0.5, 0.0, 0.25]
    - [0.0, 0.5, 0.0, 0.5, 0.0]
- id: reflecting_walk_hitting
  model:
    kind: matrix
    states: [0, 1, 2, 3, 4]
    P:
    - ['0', '1', '0', '0', '0']
    - [1/2, '0', 1/2, '0', '0']
    - ['0', 1/2, '0', 1/2, '0']
    - ['0', '0', 1/2, '0', 1/2]
    - ['0', '0', '0', '1', '0']
  question: Find mean_hitting_time, hitting_time_variance. Find (I - Q)^-1 on states 1..4 once state 0 is made absorbing.
  given:
    target: [0]
  answers:
    mean_hitting_time: [0.0, 7.0, 12.0, 15.0, 16.0]
    hitting_time_variance: [0.0, 112.0, 152.0, 160.0, 160.0]
    visits_before_target:
    - [2.0, 2.0, 2.0, 1.0]
    - [2.0, 4.0, 4.0, 2.0]
    - [2.0, 4.0, 6.0, 3.0]
    - [2.0, 4.0, 6.0, 4.0]
- id: absorbing_walk
  model:
    kind: matrix
    states: [0, 1, 2, 3, 4]
    P:
    - ['1', '0', '0', '0', '0']
    - [1/2, '0', 1/2, '0', '0']
    - ['0', 1/2, '0', 1/2, '0']
    - ['0', '0', 1/2, '0', 1/2]
    - ['0', '0', '0', '0', '1']
  question: Find classes, closed_classes, class_periods, transient_states, limit_matrix, fundamental_matrix, mean_absorption_time, absorption_probabilities, return_probability.
  answers:
    classes:
    - [0]
    - [1, 2, 3]
    - [4]
    closed_classes:
    - [0]
    - [4]
    class_periods: [1, 2, 1]
    transient_states: [1, 2, 3]
    limit_matrix:
    - [1.0, 0.0, 0.0, 0.0, 0.0]
    - [0.75, 0.0, 0.0, 0.0, 0.25]
    - [0.5, 0.0, 0.0, 0.0, 0.5]
    - [0.25, 0.0, 0.0, 0.0, 0.75]
    - [0.0, 0.0, 0.0, 0.0, 1.0]
    fundamental_matrix:
    - [1.5, 1.0, 0.5]
    - [1.0, 2.0, 1.0]
    - [0.5, 1.0, 1.5]
    mean_absorption_time: [0.0, 3.0, 4.0, 3.0, 0.0]
    absorption_probabilities:
    - [1.0, 0.0]
    - [0.75, 0.25]
    - [0.5, 0.5]
    - [0.25, 0.75]
    - [0.0, 1.0]
    return_probability: [1.0, 0.3333333333333333, 0.5, 0.3333333333333333, 1.0]
- id: transient_with_limit
  model:
    kind: matrix
    states: [0, 1, 2]
    P:
    - [1/2, 1/4, 1/4]
    - ['0', 9/10, 1/10]
    - ['0', 1/5, 4/5]
  question: Find classes, closed_classes, class_periods, transient_states, stationary, limit_matrix.
  answers:
    classes:
    - [0]
    - [1, 2]
    closed_classes:
    - [1, 2]
    class_periods: [1, 1]
    transient_states: [0]
    stationary: [0.0, 0.6666666666666666, 0.3333333333333333]
    limit_matrix:
    - [0.0, 0.6666666666666666, 0.3333333333333333]
    - [0.0, 0.6666666666666666, 0.3333333333333333]
    - [0.0, 0.6666666666666666, 0.3333333333333333]
- id: reducible_two_blocks
  model:
    kind: matrix
    states: [1, 2, 3, 4, 5]
    P:
    - [1/2, 1/2, '0', '0', '0']
    - [1/6, 5/6, '0', '0', '0']
    - ['0', '0', 3/4, 1/4, '0']
    - ['0', '0', 1/8, 2/3, 5/24]
    - ['0', '0', '0', 1/6, 5/6]
  question: Find classes, closed_classes, class_periods, stationary_by_class, limit_matrix.
  answers:
    classes:
    - [1, 2]
    - [3, 4, 5]
    closed_classes:
    - [1, 2]
    - [3, 4, 5]
    class_periods: [1, 1]
    stationary_by_class:
    - [0.25, 0.75, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.18181818181818182, 0.36363636363636365, 0.45454545454545453]
    limit_matrix:
    - [0.25, 0.75, 0.0, 0.0, 0.0]
    - [0.25, 0.75, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.18181818181818182, 0.36363636363636365, 0.45454545454545453]
    - [0.0, 0.0, 0.18181818181818182, 0.36363636363636365, 0.45454545454545453]
    - [0.0, 0.0, 0.18181818181818182, 0.36363636363636365, 0.45454545454545453]
- id: four_heads
  model:
    kind: matrix
    states: [0, 1, 2, 3, 4]
    P:
    - [1/2, 1/2, '0', '0', '0']
    - [1/2, '0', 1/2, '0', '0']
    - [1/2, '0', '0', 1/2, '0']
    - [1/2, '0', '0', '0', 1/2]
    - ['0', '0', '0', '0', '1']
  question: Find fundamental_matrix, mean_absorption_time, absorption_time_variance, n_step_distribution.
  given: {start: 0, n: 10}
  answers:
    fundamental_matrix:
    - [16.0, 8.0, 4.0, 2.0]
    - [14.0, 8.0, 4.0, 2.0]
    - [12.0, 6.0, 4.0, 2.0]
    - [8.0, 4.0, 2.0, 2.0]
    mean_absorption_time: [30.0, 28.0, 24.0, 16.0, 0.0]
    absorption_time_variance: [734.0, 732.0, 712.0, 592.0, 0.0]
    n_step_distribution: [0.3916015625, 0.203125, 0.10546875, 0.0546875, 0.2451171875]
- id: gamblers_ruin_fair
  model:
    kind: gamblers_ruin
    N: 10
    p: 1/2
    rule: up 1 with chance p, else down 1; 0 and N absorb
    states: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  question: Find mean_absorption_time, absorption_time_variance. Find the chance of reaching N before 0 from each fortune.
  answers:
    mean_absorption_time: [0.0, 9.0, 16.0, 21.0, 24.0, 25.0, 24.0, 21.0, 16.0, 9.0, 0.0]
    absorption_time_variance: [0.0, 240.0, 352.0, 392.0, 400.0, 400.0, 400.0, 392.0, 352.0, 240.0, 0.0]
    win_probability: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
- id: gamblers_ruin_unfavourable
  model:
    kind: gamblers_ruin
    N: 10
    p: 2/5
    rule: up 1 with chance p, else down 1; 0 and N absorb
    states: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  question: Find mean_absorption_time, absorption_time_variance. Find the chance of reaching N before 0 from each fortune.
  answers:
    mean_absorption_time: [0.0, 4.558810857389056, 8.897027143472641, 12.904351572598017, 16.415338216286084, 19.181818181818183, 20.83153813011633, 20.80611805256355, 18.26798793623438, 11.96079276174063,
      0.0]
    absorption_time_variance: [0.0, 67.95260700633241, 122.38726232081768, 162.25041539501927, 188.13014417376812, 203.30578512396693, 214.3675535419166, 229.37719612677907, 247.94858624614142, 228.86180372490205,
      0.0]
    win_probability: [0.0, 0.00882378285221887, 0.02205945713054718, 0.041912968548039636, 0.07169323567427832, 0.11636363636363636, 0.1833692373976734, 0.283877638948729, 0.43464024127531237, 0.6607841447651874,
      1.0]
- id: gamblers_ruin_favourable
  model:
    kind: gamblers_ruin
    N: 8
    p: 2/3
    rule: up 1 with chance p, else down 1; 0 and N absorb
    states: [0, 1, 2, 3, 4, 5, 6, 7, 8]
  question: Find mean_absorption_time, absorption_time_variance. Find the chance of reaching N before 0 from each fortune.
  answers:
    mean_absorption_time: [0.0, 9.047058823529412, 12.070588235294117, 12.08235294117647, 10.588235294117647, 8.341176470588236, 5.7176470588235295, 2.9058823529411764, 0.0]
    absorption_time_variance: [0.0, 76.34491349480969, 65.95100346020762, 57.68304498269896, 52.81660899653979, 45.717923875432525, 34.26103806228374, 18.685121107266436, 0.0]
    win_probability: [0.0, 0.5019607843137255, 0.7529411764705882, 0.8784313725490196, 0.9411764705882353, 0.9725490196078431, 0.9882352941176471, 0.996078431372549, 1.0]
- id: graph_walk
  model:
    kind: graph_walk
    edges:
    - [0, 1]
    - [0, 2]
    - [1, 2]
    - [2, 3]
    - [3, 4]
    states: [0, 1, 2, 3, 4]
    P:
    - ['0', 1/2, 1/2, '0', '0']
    - [1/2, '0', 1/2, '0', '0']
    - [1/3, 1/3, '0', 1/3, '0']
    - ['0', '0', 1/2, '0', 1/2]
    - ['0', '0', '0', '1', '0']
  question: Find period, stationary, reversible, mean_return_time, mean_hitting_time, spectral_gap, mixing_time.
  given:
    target: [4]
  answers:
    period: 1
    stationary: [0.2, 0.2, 0.3, 0.2, 0.1]
    reversible: true
    mean_return_time: [5.0, 5.0, 3.3333333333333335, 5.0, 10.0]
    mean_hitting_time: [18.0, 18.0, 16.0, 9.0, 0.0]
    spectral_gap: 0.14343167341572793
    mixing_time: 7
- id: cycle_walk_6
  model:
    kind: graph_walk
    edges:
    - [0, 1]
    - [1, 2]
    - [2, 3]
    - [3, 4]
    - [4, 5]
    - [5, 0]
    states: [0, 1, 2, 3, 4, 5]
    P:
    - ['0', 1/2, '0', '0', '0', 1/2]
    - [1/2, '0', 1/2, '0', '0', '0']
    - ['0', 1/2, '0', 1/2, '0', '0']
    - ['0', '0', 1/2, '0', 1/2, '0']
    - ['0', '0', '0', 1/2, '0', 1/2]
    - [1/2, '0', '0', '0', 1/2, '0']
  question: Find period, stationary, mean_hitting_time, spectral_gap.
  given:
    target: [0]
  answers:
    period: 2
    stationary: [0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666]
    mean_hitting_time: [0.0, 5.0, 8.0, 9.0, 8.0, 5.0]
    spectral_gap: 0.0
- id: cycle_walk_5
  model:
    kind: graph_walk
    edges:
    - [0, 1]
    - [1, 2]
    - [2, 3]
    - [3, 4]
    - [4, 0]
    states: [0, 1, 2, 3, 4]
    P:
    - ['0', 1/2, '0', '0', 1/2]
    - [1/2, '0', 1/2, '0', '0']
    - ['0', 1/2, '0', 1/2, '0']
    - ['0', '0', 1/2, '0', 1/2]
    - [1/2, '0', '0', 1/2, '0']
  question: Find period, stationary, mean_hitting_time, spectral_gap, mixing_time.
  given:
    target: [0]
  answers:
    period: 1
    stationary: [0.2, 0.2, 0.2, 0.2, 0.2]
    mean_hitting_time: [0.0, 4.0, 6.0, 6.0, 4.0]
    spectral_gap: 0.19098300562505258
    mixing_time: 5
- id: weighted_undirected_walk
  model:
    kind: weighted_walk
    weights:
    - [0, 1, 2, 0]
    - [1, 0, 3, 1]
    - [2, 3, 0, 4]
    - [0, 1, 4, 2]
    states: [0, 1, 2, 3]
    P:
    - ['0', 1/3, 2/3, '0']
    - [1/5, '0', 3/5, 1/5]
    - [2/9, 1/3, '0', 4/9]
    - ['0', 1/7, 4/7, 2/7]
  question: Find period, stationary, reversible. Find the stationary flow, the sum of pi_i P_ij, from {0,1} to {2,3}; the opposite flow is equal.
  answers:
    period: 1
    stationary: [0.125, 0.20833333333333334, 0.375, 0.2916666666666667]
    reversible: true
    flow: 0.25
- id: weighted_directed_walk
  model:
    kind: weighted_walk
    weights:
    - [0, 3, 1, 0]
    - [1, 0, 2, 1]
    - [0, 0, 0, 5]
    - [2, 1, 0, 1]
    states: [0, 1, 2, 3]
    P:
    - ['0', 3/4, 1/4, '0']
    - [1/4, '0', 1/2, 1/4]
    - ['0', '0', '0', '1']
    - [1/2, 1/4, '0', 1/4]
  question: Find period, stationary, reversible. Find the stationary flow, the sum of pi_i P_ij, from {0,1} to {2,3}; the opposite flow is equal.
  answers:
    period: 1
    stationary: [0.22929936305732485, 0.25477707006369427, 0.18471337579617833, 0.33121019108280253]
    reversible: false
    flow: 0.2484076433121019
- id: ehrenfest
  model:
    kind: ehrenfest
    N: 6
    lazy: false
    states: [0, 1, 2, 3, 4, 5, 6]
    P:
    - ['0', '1', '0', '0', '0', '0', '0']
    - [1/6, '0', 5/6, '0', '0', '0', '0']
    - ['0', 1/3, '0', 2/3, '0', '0', '0']
    - ['0', '0', 1/2, '0', 1/2, '0', '0']
    - ['0', '0', '0', 2/3, '0', 1/3, '0']
    - ['0', '0', '0', '0', 5/6, '0', 1/6]
    - ['0', '0', '0', '0', '0', '1', '0']
  question: Find period, stationary, reversible, limit_matrix, mean_return_time, mean_hitting_time.
  given:
    target: [0]
  answers:
    period: 2
    stationary: [0.015625, 0.09375, 0.234375, 0.3125, 0.234375, 0.09375, 0.015625]
    reversible: true
    limit_matrix: null
    mean_return_time: [64.0, 10.666666666666668, 4.266666666666667, 3.2, 4.266666666666667, 10.666666666666668, 64.0]
    mean_hitting_time: [0.0, 63.0, 74.4, 78.6, 80.8, 82.2, 83.2]
- id: ehrenfest_lazy
  model:
    kind: ehrenfest
    N: 6
    lazy: true
    states: [0, 1, 2, 3, 4, 5, 6]
    P:
    - [1/2, 1/2, '0', '0', '0', '0', '0']
    - [1/12, 1/2, 5/12, '0', '0', '0', '0']
    - ['0', 1/6, 1/2, 1/3, '0', '0', '0']
    - ['0', '0', 1/4, 1/2, 1/4, '0', '0']
    - ['0', '0', '0', 1/3, 1/2, 1/6, '0']
    - ['0', '0', '0', '0', 5/12, 1/2, 1/12]
    - ['0', '0', '0', '0', '0', 1/2, 1/2]
  question: Find period, stationary, spectral_gap, mixing_time, tv_distance, mean, asymptotic_variance. Find the mean number of steps until every flea has been chosen.
  given:
    start: 0
    n: 10
    f: [0, 1, 2, 3, 4, 5, 6]
  answers:
    period: 1
    stationary: [0.015625, 0.09375, 0.234375, 0.3125, 0.234375, 0.09375, 0.015625]
    spectral_gap: 0.16666666666666666
    mixing_time: 8
    tv_distance: 0.1589220393232739
    mean: 3.0
    asymptotic_variance: 16.5
    mean_time_all_chosen: 14.7
- id: wright_fisher_4
  model:
    kind: wright_fisher_hypergeometric
    N: 4
    rule: P[j][k] = C(2j,k) C(2N-2j,N-k) / C(2N,N)
    states: [0, 1, 2, 3, 4]
    P:
    - ['1', '0', '0', '0', '0']
    - [3/14, 4/7, 3/14, '0', '0']
    - [1/70, 8/35, 18/35, 8/35, 1/70]
    - ['0', '0', 3/14, 4/7, 3/14]
    - ['0', '0', '0', '0', '1']
  question: Find closed_classes, mean_absorption_time. Find the chance of ending at N from each state.
  answers:
    closed_classes:
    - [0]
    - [4]
    mean_absorption_time: [0.0, 6.351851851851852, 8.037037037037036, 6.351851851851852, 0.0]
    fixation_probability: [0.0, 0.25, 0.5, 0.75, 1.0]
- id: wright_fisher_10
  model:
    kind: wright_fisher_hypergeometric
    N: 10
    rule: P[j][k] = C(2j,k) C(2N-2j,N-k) / C(2N,N)
    states: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  question: Find closed_classes, mean_absorption_time. Find the chance of ending at N from each state.
  answers:
    closed_classes:
    - [0]
    - [10]
    mean_absorption_time: [0.0, 10.485210655208151, 16.748199088194085, 20.79488289120225, 23.089567490546823, 23.83528295097056, 23.089567490546823, 20.79488289120225, 16.748199088194085, 10.485210655208151,
      0.0]
    fixation_probability: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
- id: pagerank
  model:
    kind: pagerank
    links:
    - [1, 2]
    - [2]
    - [0]
    - [2]
    alpha: 17/20
    rule: P = alpha Q + (1 - alpha)/4; Q is uniform on a page's links, or on all 4 pages if it has none
    states: [0, 1, 2, 3]
    P:
    - [3/80, 37/80, 37/80, 3/80]
    - [3/80, 3/80, 71/80, 3/80]
    - [71/80, 3/80, 3/80, 3/80]
    - [3/80, 3/80, 71/80, 3/80]
  question: Find stationary, spectral_gap.
  answers:
    stationary: [0.37252685132843416, 0.1958239118145845, 0.39414923685698133, 0.0375]
    spectral_gap: 0.3989592359914346
- id: pagerank_dangling
  model:
    kind: pagerank
    links:
    - [1, 2]
    - [2, 3]
    - [0, 3]
    - []
    alpha: 17/20
    rule: P = alpha Q + (1 - alpha)/4; Q is uniform on a page's links, or on all 4 pages if it has none
    states: [0, 1, 2, 3]
    P:
    - [3/80, 37/80, 37/80, 3/80]
    - [3/80, 3/80, 37/80, 37/80]
    - [37/80, 3/80, 3/80, 37/80]
    - [1/4, 1/4, 1/4, 1/4]
  question: Find stationary, spectral_gap.
  answers:
    stationary: [0.22078033688552767, 0.1959436232382262, 0.2792196631144723, 0.30405637676177383]
    spectral_gap: 0.575
- id: pagerank_half_damping
  model:
    kind: pagerank
    links:
    - [1, 2]
    - [2]
    - [0]
    - [2]
    alpha: 1/2
    rule: P = alpha Q + (1 - alpha)/4; Q is uniform on a page's links, or on all 4 pages if it has none
    states: [0, 1, 2, 3]
    P:
    - [1/8, 3/8, 3/8, 1/8]
    - [1/8, 1/8, 5/8, 1/8]
    - [5/8, 1/8, 1/8, 1/8]
    - [1/8, 1/8, 5/8, 1/8]
  question: Find stationary, spectral_gap.
  answers:
    stationary: [0.3076923076923077, 0.20192307692307693, 0.36538461538461536, 0.125]
    spectral_gap: 0.6464466094067263
- id: shuffle_top_to_random
  model:
    kind: matrix
    states: ['123', '132', '213', '231', '312', '321']
    P:
    - [1/3, '0', 1/3, 1/3, '0', '0']
    - ['0', 1/3, '0', '0', 1/3, 1/3]
    - [1/3, 1/3, 1/3, '0', '0', '0']
    - ['0', '0', '0', 1/3, 1/3, 1/3]
    - [1/3, 1/3, '0', '0', 1/3, '0']
    - ['0', '0', 1/3, 1/3, '0', 1/3]
  question: Find period, stationary, reversible, spectral_gap, mixing_time, tv_distance, mean_hitting_time. Is P symmetric? Doubly stochastic?
  given:
    target: ['321']
    start: '123'
    n: 3
  answers:
    period: 1
    stationary: [0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666]
    reversible: false
    spectral_gap: 0.6666666666666666
    mixing_time: 2
    tv_distance: 0.05555555555555556
    mean_hitting_time: [9.0, 6.0, 9.0, 6.0, 9.0, 0.0]
    symmetric: false
    doubly_stochastic: true
- id: shuffle_random_to_top
  model:
    kind: matrix
    states: ['123', '132', '213', '231', '312', '321']
    P:
    - [1/3, '0', 1/3, '0', 1/3, '0']
    - ['0', 1/3, 1/3, '0', 1/3, '0']
    - [1/3, '0', 1/3, '0', '0', 1/3]
    - [1/3, '0', '0', 1/3, '0', 1/3]
    - ['0', 1/3, '0', 1/3, 1/3, '0']
    - ['0', 1/3, '0', 1/3, '0', 1/3]
  question: Find period, stationary, reversible, spectral_gap, mixing_time, tv_distance, mean_hitting_time. Is P symmetric? Doubly stochastic?
  given:
    target: ['321']
    start: '123'
    n: 3
  answers:
    period: 1
    stationary: [0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666]
    reversible: false
    spectral_gap: 0.6666666666666666
    mixing_time: 2
    tv_distance: 0.05555555555555556
    mean_hitting_time: [9.0, 9.0, 6.0, 6.0, 9.0, 0.0]
    symmetric: false
    doubly_stochastic: true
- id: shuffle_52_cards
  model: {kind: top_to_random_shuffle, cards: 52}
  question: Find the total variation distance to uniform after each number of shuffles.
  given:
    shuffles: [20, 50, 100, 200, 300]
  answers:
    tv_distance: [1.0, 0.9999988720376493, 0.9403716403073652, 0.14528379563224567, 0.0047611464898540115]
- id: random_transpositions
  model:
    kind: matrix
    states: ['123', '132', '213', '231', '312', '321']
    P:
    - ['0', 1/3, 1/3, '0', '0', 1/3]
    - [1/3, '0', '0', 1/3, 1/3, '0']
    - [1/3, '0', '0', 1/3, 1/3, '0']
    - ['0', 1/3, 1/3, '0', '0', 1/3]
    - ['0', 1/3, 1/3, '0', '0', 1/3]
    - [1/3, '0', '0', 1/3, 1/3, '0']
  question: Find period, stationary, limit_matrix, n_step_distribution. Is P symmetric? Doubly stochastic?
  given: {start: '123', n: 10}
  answers:
    period: 2
    stationary: [0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666, 0.16666666666666666]
    limit_matrix: null
    n_step_distribution: [0.3333333333333333, 0.0, 0.0, 0.3333333333333333, 0.3333333333333333, 0.0]
    symmetric: true
    doubly_stochastic: true
- id: birth_death_finite
  model:
    kind: birth_death
    up: [1/2, 2/5, 3/10, 1/5, '0']
    down: ['0', 1/10, 1/5, 3/10, 2/5]
    states: [0, 1, 2, 3, 4]
    P:
    - [1/2, 1/2, '0', '0', '0']
    - [1/10, 1/2, 2/5, '0', '0']
    - ['0', 1/5, 1/2, 3/10, '0']
    - ['0', '0', 3/10, 1/2, 1/5]
    - ['0', '0', '0', 2/5, 3/5]
  question: Find stationary, reversible, mean_hitting_time, spectral_gap, mixing_time.
  given:
    target: [4]
  answers:
    stationary: [0.03225806451612903, 0.16129032258064516, 0.3225806451612903, 0.3225806451612903, 0.16129032258064516]
    reversible: true
    mean_hitting_time: [23.333333333333332, 21.333333333333332, 18.333333333333332, 13.0, 0.0]
    spectral_gap: 0.22152205717721463
    mixing_time: 6
- id: no_direct_return
  model:
    kind: matrix
    states: [1, 2, 3]
    P:
    - ['0', '1', '0']
    - [1/2, '0', 1/2]
    - ['1', '0', '0']
  question: Find period, stationary, mean_return_time, spectral_gap. From state 1, find Pr(X_n = 1) and Pr(first return at n) for n = 1..5, and the least n with P^n > 0 everywhere.
  answers:
    period: 1
    stationary: [0.4, 0.4, 0.2]
    mean_return_time: [2.5, 2.5, 5.0]
    spectral_gap: 0.2928932188134525
    at_1: [0.0, 0.5, 0.5, 0.25, 0.5]
    first_return_pmf: [0.0, 0.5, 0.5, 0.0, 0.0]
    first_positive_power: 5
- id: three_classes
  model:
    kind: matrix
    states: [1, 2, 3, 4, 5]
    P:
    - [1/5, 4/5, '0', '0', '0']
    - [3/5, 2/5, '0', '0', '0']
    - ['0', 1/2, '0', 1/2, '0']
    - ['0', '0', '0', 7/10, 3/10]
    - ['0', '0', '0', 1/10, 9/10]
  question: Find classes, closed_classes, class_periods, stationary_by_class, absorption_probabilities, limit_matrix.
  answers:
    classes:
    - [1, 2]
    - [3]
    - [4, 5]
    closed_classes:
    - [1, 2]
    - [4, 5]
    class_periods: [1, null, 1]
    stationary_by_class:
    - [0.42857142857142855, 0.5714285714285714, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 0.25, 0.75]
    absorption_probabilities:
    - [1.0, 0.0]
    - [1.0, 0.0]
    - [0.5, 0.5]
    - [0.0, 1.0]
    - [0.0, 1.0]
    limit_matrix:
    - [0.42857142857142855, 0.5714285714285714, 0.0, 0.0, 0.0]
    - [0.42857142857142855, 0.5714285714285714, 0.0, 0.0, 0.0]
    - [0.2142857142857143, 0.2857142857142857, 0.0, 0.125, 0.375]
    - [0.0, 0.0, 0.0, 0.25, 0.75]
    - [0.0, 0.0, 0.0, 0.25, 0.75]
- id: three_classes_shifted
  model:
    kind: matrix
    states: [1, 2, 3, 4, 5]
    P:
    - [1/5, 4/5, '0', '0', '0']
    - [3/5, 2/5, '0', '0', '0']
    - ['0', 1/2, '0', 1/2, '0']
    - ['0', '0', 7/10, 3/10, '0']
    - ['0', '0', '0', 1/10, 9/10]
  question: Find classes, closed_classes, class_periods, stationary, mean_absorption_time.
  answers:
    classes:
    - [1, 2]
    - [3, 4]
    - [5]
    closed_classes:
    - [1, 2]
    class_periods: [1, 1, 1]
    stationary: [0.42857142857142855, 0.5714285714285714, 0.0, 0.0, 0.0]
    mean_absorption_time: [0.0, 0.0, 3.4285714285714284, 4.857142857142857, 14.857142857142858]
- id: interleaved_classes
  model:
    kind: matrix
    states: [1, 2, 3, 4]
    P:
    - [1/3, '0', 2/3, '0']
    - ['0', 1/4, '0', 3/4]
    - [1/2, '0', 1/2, '0']
    - ['0', 1/5, '0', 4/5]
  question: Find classes, closed_classes, class_periods, stationary_by_class, limit_matrix.
  answers:
    classes:
    - [1, 3]
    - [2, 4]
    closed_classes:
    - [1, 3]
    - [2, 4]
    class_periods: [1, 1]
    stationary_by_class:
    - [0.42857142857142855, 0.0, 0.5714285714285714, 0.0]
    - [0.0, 0.21052631578947367, 0.0, 0.7894736842105263]
    limit_matrix:
    - [0.42857142857142855, 0.0, 0.5714285714285714, 0.0]
    - [0.0, 0.21052631578947367, 0.0, 0.7894736842105263]
    - [0.42857142857142855, 0.0, 0.5714285714285714, 0.0]
    - [0.0, 0.21052631578947367, 0.0, 0.7894736842105263]
- id: six_state_decomposition
  model:
    kind: matrix
    states: [1, 2, 3, 4, 5, 6]
    P:
    - [1/2, 1/2, '0', '0', '0', '0']
    - [3/10, 7/10, '0', '0', '0', '0']
    - ['0', '0', 1/10, '0', 9/10, '0']
    - [1/4, 1/4, '0', '0', 1/4, 1/4]
    - ['0', '0', 7/10, '0', 3/10, '0']
    - ['0', 1/5, '0', 1/5, 1/5, 2/5]
  question: Find classes, closed_classes, class_periods, transient_states, stationary_by_class, return_probability, fundamental_matrix, absorption_probabilities, mean_absorption_time, limit_matrix.
  answers:
    classes:
    - [1, 2]
    - [3, 5]
    - [4, 6]
    closed_classes:
    - [1, 2]
    - [3, 5]
    class_periods: [1, 1, 1]
    transient_states: [4, 6]
    stationary_by_class:
    - [0.375, 0.625, 0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.4375, 0.0, 0.5625, 0.0]
    return_probability: [1.0, 1.0, 1.0, 0.08333333333333333, 1.0, 0.45]
    fundamental_matrix:
    - [1.0909090909090908, 0.45454545454545453]
    - [0.36363636363636365, 1.8181818181818181]
    absorption_probabilities:
    - [1.0, 0.0]
    - [1.0, 0.0]
    - [0.0, 1.0]
    - [0.6363636363636364, 0.36363636363636365]
    - [0.0, 1.0]
    - [0.5454545454545454, 0.45454545454545453]
    mean_absorption_time: [0.0, 0.0, 0.0, 1.5454545454545454, 0.0, 2.1818181818181817]
    limit_matrix:
    - [0.375, 0.625, 0.0, 0.0, 0.0, 0.0]
    - [0.375, 0.625, 0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.4375, 0.0, 0.5625, 0.0]
    - [0.23863636363636365, 0.3977272727272727, 0.1590909090909091, 0.0, 0.20454545454545456, 0.0]
    - [0.0, 0.0, 0.4375, 0.0, 0.5625, 0.0]
    - [0.20454545454545456, 0.3409090909090909, 0.19886363636363635, 0.0, 0.2556818181818182, 0.0]
- id: swap_and_fixed_point
  model:
    kind: matrix
    states: [1, 2, 3]
    P:
    - ['0', '0', '1']
    - ['0', '1', '0']
    - ['1', '0', '0']
  question: Find classes, closed_classes, class_periods, stationary_by_class, limit_matrix, cesaro_limit.
  answers:
    classes:
    - [1, 3]
    - [2]
    closed_classes:
    - [1, 3]
    - [2]
    class_periods: [2, 1]
    stationary_by_class:
    - [0.5, 0.0, 0.5]
    - [0.0, 1.0, 0.0]
    limit_matrix: null
    cesaro_limit:
    - [0.5, 0.0, 0.5]
    - [0.0, 1.0, 0.0]
    - [0.5, 0.0, 0.5]
- id: two_traps
  model:
    kind: matrix
    states: [1, 2, 3]
    P:
    - ['1', '0', '0']
    - [1/3, 1/2, 1/6]
    - ['0', '0', '1']
  question: Find classes, closed_classes, class_periods, limit_matrix, mean_absorption_time, return_probability.
  answers:
    classes:
    - [1]
    - [2]
    - [3]
    closed_classes:
    - [1]
    - [3]
    class_periods: [1, 1, 1]
    limit_matrix:
    - [1.0, 0.0, 0.0]
    - [0.6666666666666666, 0.0, 0.3333333333333333]
    - [0.0, 0.0, 1.0]
    mean_absorption_time: [0.0, 2.0, 0.0]
    return_probability: [1.0, 0.5, 1.0]
- id: three_state_ergodic
  model:
    kind: matrix
    states: [1, 2, 3]
    P:
    - [1/2, 1/2, '0']
    - [1/2, 1/4, 1/4]
    - ['0', 1/3, 2/3]
  question: Find period, stationary, reversible, limit_matrix, mean_return_time, spectral_gap, mixing_time, tv_distance. List the eigenvalues.
  given: {start: 3, n: 10}
  answers:
    period: 1
    stationary: [0.36363636363636365, 0.36363636363636365, 0.2727272727272727]
    reversible: true
    limit_matrix:
    - [0.36363636363636365, 0.36363636363636365, 0.2727272727272727]
    - [0.36363636363636365, 0.36363636363636365, 0.2727272727272727]
    - [0.36363636363636365, 0.36363636363636365, 0.2727272727272727]
    mean_return_time: [2.75, 2.75, 3.6666666666666665]
    spectral_gap: 0.38129759159182897
    mixing_time: 3
    tv_distance: 0.005416397822006758
    eigenvalues: [1.0, 0.618702408408171, -0.20203574174150435]
- id: walk_1d_returns
  model: {kind: lattice_walk, dimension: 1, start: origin, rule: each of the 2d neighbours is equally likely}
  question: Find Pr(S_n = 0) for n = 2, 4, 10, 100, Pr(first return at n) for n = 2, 4, 6, the period and the type.
  answers:
    at_origin: [0.5, 0.375, 0.24609375, 0.07958923738717875]
    first_return_pmf: [0.5, 0.125, 0.0625]
    period: 2
    type: null_recurrent
    mean_return_time: .inf
- id: walk_1d_spread
  model: {kind: lattice_walk, dimension: 1, start: origin, rule: each of the 2d neighbours is equally likely}
  question: Find Var S_100, Pr(|S_100| <= 30) and the normal approximation to it.
  answers: {variance: 100, within_3_sd: 0.9982100696085131, normal_approximation: 0.9973002039367398}
- id: walk_1d_biased
  model: {kind: lattice_walk, dimension: 1, start: origin, p: 3/5, rule: 'up 1 with chance p, else down 1'}
  question: Find Pr(S_10 = 0), the chance of ever returning, the mean number of visits to 0 (time 0 included) and the type.
  answers: {at_origin: 0.2006581248, return_probability: 0.8, mean_visits: 5.0, type: transient}
- id: walk_2d
  model: {kind: lattice_walk, dimension: 2, start: origin, rule: each of the 2d neighbours is equally likely}
  question: After 20 steps find the chance of being at the origin, the mean squared distance and the mean distance. Give the type.
  answers: {at_origin: 0.031045401134178974, mean_squared_distance: 20, mean_distance: 3.9656465731196144, type: null_recurrent}
- id: walk_3d_polya
  model: {kind: lattice_walk, dimension: 3, start: origin, rule: each of the 2d neighbours is equally likely}
  question: Find Pr(S_10 = 0), the mean number of visits to the origin (time 0 included), the chance of ever returning and the type.
  answers: {at_origin: 0.01939193244170096, mean_visits: 1.516386059151978, return_probability: 0.34053732955099913, type: transient}
- id: partial_reflection_stable
  model: {kind: birth_death, states: '0, 1, 2, ...', p: 1/3, rule: 'up with chance p; down with chance 1 - p, which at 0 means staying'}
  question: Give the type, the stationary chances of states 0..4, the stationary mean and the mean return time to 0.
  answers:
    type: positive_recurrent
    stationary_0_4: [0.5, 0.25, 0.125, 0.0625, 0.03125]
    mean: 1.0
    mean_return_time_0: 2.0
- id: partial_reflection_critical
  model: {kind: birth_death, states: '0, 1, 2, ...', p: 1/2, rule: 'up with chance p; down with chance 1 - p, which at 0 means staying'}
  question: Give the type, the chance of returning to 0, the mean return time, and Pr(X_10 = 0 | X_0 = 0).
  answers: {type: null_recurrent, return_probability: 1.0, mean_return_time_0: .inf, at_0_after_10: 0.24609375}
- id: partial_reflection_transient
  model: {kind: birth_death, states: '0, 1, 2, ...', p: 2/3, rule: 'up with chance p; down with chance 1 - p, which at 0 means staying'}
  question: Give the type, the chance of returning to 0 (staying counts) and the chance of ever reaching 0 from 3.
  answers: {type: transient, return_probability: 0.6666666666666666, reach_0_from_3: 0.125}
- id: queue_stable
  model: {kind: birth_death, states: '0, 1, 2, ...', p: 3/10, q: 1/2, rule: 'from x > 0: up p(1-q), down q(1-p), else stay; from 0: up p, else stay'}
  question: Give the type, the stationary chances of states 0..4, the stationary mean and the mean return time to 0.
  answers:
    type: positive_recurrent
    stationary_0_4: [0.4, 0.34285714285714286, 0.14693877551020407, 0.0629737609329446, 0.02698875468554769]
    mean: 1.05
    mean_return_time_0: 2.5
- id: queue_overloaded
  model: {kind: birth_death, states: '0, 1, 2, ...', p: 3/5, q: 2/5, rule: 'from x > 0: up p(1-q), down q(1-p), else stay; from 0: up p, else stay'}
  question: Give the type and the chance of returning to 0 (staying counts). Give the type if p = q = 1/2 instead.
  answers: {type: transient, return_probability: 0.6666666666666666, type_if_equal: null_recurrent}
- id: birth_death_poisson
  model: {kind: birth_death, states: '0, 1, 2, ...', rule: 'from i: up 1/(2(i+1)); down 1/4 if i > 0; else stay'}
  question: Give the type, the stationary chances of states 0..4, the stationary mean and the mean return time to 0.
  answers:
    type: positive_recurrent
    stationary_0_4: [0.1353352832366127, 0.2706705664732254, 0.2706705664732254, 0.18044704431548358, 0.09022352215774179]
    mean: 2.0
    mean_return_time_0: 7.38905609893065
- id: gambler_unlimited_house
  model: {kind: gamblers_ruin, N: infinite, p: 3/5, start: 3, rule: 'up 1 with chance p, else down 1; 0 absorbs'}
  question: Find the chance of never being ruined.
  answers: {survival_probability: 0.7037037037037037}
