# Answers to standard examples from S. Chatterjee, Stochastic Processes (2022), each computed afresh
# in exact or high-precision arithmetic.
- id: surname_three_children
  model:
    kind: galton_watson
    offspring_pmf: [1/8, 3/8, 3/8, 1/8]
    ancestors: 1
  answers:
    extinction_probability: 0.2360679774997897
    extinct_by: [0.125, 0.177978515625, 0.22605800491116573, 0.2354607856530433]
    mean_z5: 7.59375
    variance_z5: 50.0712890625
- id: surname_four_founders
  model:
    kind: galton_watson
    offspring_pmf: [1/8, 3/8, 3/8, 1/8]
    ancestors: 4
  answers:
    extinction_probability: 0.0031056200151418586
    extinct_by: [0.000244140625, 0.0010033912775533338, 0.002611437050862817, 0.0030737911448030586]
    mean_z5: 30.375
    variance_z5: 200.28515625
- id: branching_subcritical
  model:
    kind: galton_watson
    offspring_pmf: [1/2, 1/4, 1/4]
    ancestors: 1
  answers:
    extinction_probability: 1.0
    extinct_by: [0.5, 0.6875, 0.8955245330657959, 0.9776413863419676]
    mean_z5: 0.2373046875
    variance_z5: 0.6636343002319336
- id: branching_critical
  model:
    kind: galton_watson
    offspring_pmf: [1/4, 1/2, 1/4]
    ancestors: 1
  answers:
    extinction_probability: 1.0
    extinct_by: [0.25, 0.390625, 0.60075133300127, 0.7414901310638734]
    mean_z5: 1.0
    variance_z5: 2.5
- id: branching_no_deaths
  model:
    kind: galton_watson
    offspring_pmf: ['0', 1/2, 1/2]
    ancestors: 1
  answers:
    extinction_probability: 0.0
    extinct_by: [0.0, 0.0, 0.0, 0.0]
    mean_z5: 7.59375
    variance_z5: 16.6904296875
- id: branching_one_child_each
  model:
    kind: galton_watson
    offspring_pmf: ['0', '1']
    ancestors: 1
  answers:
    extinction_probability: 0.0
    extinct_by: [0.0, 0.0, 0.0, 0.0]
    mean_z5: 1.0
    variance_z5: 0.0
- id: branching_at_most_one
  model:
    kind: galton_watson
    offspring_pmf: [1/4, 3/4]
    ancestors: 1
  answers:
    extinction_probability: 1.0
    extinct_by: [0.25, 0.4375, 0.7626953125, 0.9436864852905273]
    mean_z5: 0.2373046875
    variance_z5: 0.18099117279052734
- id: branching_poisson
  model: {kind: galton_watson, offspring: poisson, mean: '2', ancestors: 1}
  answers:
    extinction_probability: 0.20318786997997995
    extinct_by: [0.1353352832366127, 0.17740333081914023, 0.2015252916752417, 0.2031694953204287]
    mean_z5: 32.0
    variance_z5: 992.0
- id: branching_geometric
  model: {kind: galton_watson, offspring: geometric, rule: Pr(k) = (2/5)(3/5)^k for k >= 0, ancestors: 1}
  answers:
    extinction_probability: 0.6666666666666666
    extinct_by: [0.4, 0.5263157894736842, 0.6345864661654135, 0.6627679198624779]
    mean_z5: 7.59375
    variance_z5: 250.3564453125
- id: surname_generation_law
  model:
    kind: galton_watson
    offspring_pmf: [1/8, 3/8, 3/8, 1/8]
    ancestors: 1
  answers:
    law_of_z2: [0.177978515625, 0.177978515625, 0.2373046875, 0.1845703125, 0.11865234375, 0.06591796875,
      0.0263671875, 0.0087890625, 0.002197265625, 0.000244140625]
    transition_row_2: [0.015625, 0.09375, 0.234375, 0.3125, 0.234375, 0.09375, 0.015625]
- id: yule_size
  model: {kind: yule, rate: 1/5, start: 1, rule: continuous time; with n alive the next birth comes at
      rate n/5}
  answers:
    mean: 2.718281828459045
    variance: 4.670774270471605
    pmf: [0.36787944117144233, 0.23254415793482963, 0.14699594306608088]
- id: yule_doubling
  model: {kind: yule, rate: 1/5, start: 10, rule: continuous time; with n alive the next birth comes at
      rate n/5}
  answers: {mean: 3.59385701587714, variance: 1.3473878186620658, at_most_3: 0.3327978566464776, deterministic: 3.4657359027997265}
- id: reed_frost_3
  model: {kind: reed_frost, susceptible: 3, infected: 1, z: 1/4, rule: 'I'' ~ Binomial(S, 1 - (1-z)^I),
      S'' = S - I'''}
  answers:
    mean_final_size: 1.06201171875
    all_infected: 0.14306640625
    final_size_pmf: [0.421875, 0.2373046875, 0.19775390625, 0.14306640625]
    mean_infected: [0.75, 0.2724609375, 0.03955078125]
    mean_duration: 1.86376953125
- id: reed_frost_20
  model: {kind: reed_frost, susceptible: 20, infected: 1, z: 1/10, rule: 'I'' ~ Binomial(S, 1 - (1-z)^I),
      S'' = S - I'''}
  answers:
    mean_final_size: 13.132122993863959
    all_infected: 0.060787190213491916
    mean_infected: [2.0, 3.128964770959439, 3.3072496414012194]
    mean_duration: 5.456070493727288
- id: box_muller
  model: {kind: box_muller, rule: 'R^2 = -2 log U, angle 2 pi V, X = R cos, Y = R sin'}
  answers: {mean_r2: 2.0, r_at_most_1: 0.3934693402873666, fourth_moment: 3.0, joint: 0.7078609817371411}
- id: rejection_sampling
  model: {kind: no_adjacent_ones, d: 100}
  answers: {count: 927372692193078999176, acceptance_probability: 7.315680614406791e-10}
- id: text_messages
  model: {kind: poisson, rate: '10', unit: hour}
  answers: {probability: 0.004481021232380334}
- id: voters
  model: {kind: poisson, rate: '100', unit: hour}
  answers: {total_at_most_350: 0.5187943096786845, third_hour_over_350: 1.1973467456662663e-84}
- id: hockey_fourth_goal
  model: {kind: poisson, rate: 1/15, unit: minute}
  answers: {probability: 0.06766216027444848, mean: 60.0, variance: 900.0}
- id: hockey_third_goal
  model: {kind: poisson, rate: 1/15, unit: minute}
  answers: {mean: 33.461025319213725}
- id: bus_memoryless
  model: {kind: poisson, rate: 1/30, unit: minute}
  answers: {over_10: 0.7165313105737893, mean_remaining: 30.0, further_15: 0.6065306597126334}
- id: poisson_counts
  model: {kind: poisson, rate: '2'}
  answers: {probability: 0.13385261753998334, mean: 6.0, variance: 6.0, covariance: 2.0}
- id: bernoulli_approximation
  model:
    kind: bernoulli_process
    rate: '2'
    slots: [10, 100, 1000]
    rule: n slots in [0, 1], each filled with chance rate/n
  answers:
    three: [0.201326592, 0.18227594104651626, 0.18062773231732257]
    tv_distance: [0.05219886921129103, 0.004572241827581655, 0.000451720004597485]
- id: conditional_uniformity
  model: {kind: poisson, rate: '5'}
  answers:
    probability: 0.135
    mean_times: [0.16666666666666666, 0.3333333333333333, 0.5, 0.6666666666666666, 0.8333333333333334]
    variance_s2: 0.031746031746031744
- id: website_users
  model: {kind: mm_infinity, arrival_rate: '3', departure_rate: 1/5}
  answers: {still_present: 0.43233235838169365, mean: 12.96997075145081, variance: 12.96997075145081,
    twelve: 0.11019052915237929, long_run_mean: 15.0}
- id: superposition
  model:
    kind: superposition
    rates: ['2', '3']
  answers: {four: 0.1754673697678507, first: 0.4, two_before_three: 0.5248}
- id: competing_risks
  model:
    kind: independent_exponentials
    rates: [1/10, 1/5]
  answers: {mean_min: 3.3333333333333335, first: 0.3333333333333333, joint: 0.1003980706374007, mean_min_given_first: 3.3333333333333335,
    ratio: 0.3}
- id: thinning
  model: {kind: poisson, rate: '4', keep_probability: 1/4}
  answers:
    means: [2.0, 6.0]
    covariance: 0.0
    joint: 0.028983971050777022
- id: birthday_classic
  model: {kind: birthday, days: 365}
  answers:
    shared: [0.4756953076625501, 0.5072972343239854]
    smallest_group: 23
- id: birthday_first_match
  model: {kind: birthday, days: 365}
  answers: {mean: 24.616585894598852, sd_people: 12.191812202803797, sd_time: 13.162707574167044, over_25: 0.44088364695036236}
- id: waiting_paradox_50
  model: {kind: poisson, rate: 1/10, unit: minute}
  answers: {mean_wait: 10.0, mean_age: 9.932620530009146, mean_gap: 19.932620530009146}
- id: waiting_paradox_5
  model: {kind: poisson, rate: 1/10, unit: minute}
  answers: {mean_wait: 10.0, mean_age: 3.9346934028736658, mean_gap: 13.934693402873666}
- id: spatial_counts
  model:
    kind: spatial_poisson
    dimension: 2
    intensity: '2'
    window:
    - [0, 5]
    - [0, 5]
  answers: {mean: 50.0, variance: 50.0, disc_empty: 0.0018674427317079889, disc_five: 0.15239312962982499}
- id: spatial_conditional
  model:
    kind: spatial_poisson
    dimension: 2
    intensity: '1'
    window:
    - [0, 5]
    - [0, 5]
  answers: {probability: 0.19913895542548304}
- id: spatial_thin_and_merge
  model: {kind: spatial_poisson, dimension: 2, intensity: '5', keep_probability: 1/5, merged_with_intensity: '2'}
  answers: {probability: 0.22404180765538775}
- id: nearest_star
  model: {kind: spatial_poisson, dimension: 3, intensity: '2'}
  answers: {over_half: 0.350919807178411, mean: 0.4396785643126704, median: 0.4357482169586921}
- id: nearest_point_plane
  model: {kind: spatial_poisson, dimension: 2, intensity: '2'}
  answers: {over_half: 0.2078795763507619, mean: 0.3535533905932738}
- id: seasonal_means
  model: {kind: nhpp, intensity: A (1 + cos(2 pi t/365)), A: '1'}
  answers: {first_quarter: 149.3415542285418, second_quarter: 33.158445771458204, year: 365.0}
- id: seasonal_probabilities
  model: {kind: nhpp, intensity: A (1 + cos(2 pi t/365)), A: '1'}
  answers: {joint: 0.002021289691190314, quiet_spell: 0.1447774134939716}
- id: seasonal_conditional_times
  model: {kind: nhpp, intensity: A (1 + cos(2 pi t/365)), A: '1'}
  answers: {first_quarter: 0.8183098861837906, mean_time: 54.267767970546714}
- id: seasonal_first_arrival
  model: {kind: nhpp, intensity: A (1 + cos(2 pi t/365)), A: 1/50}
  answers: {over_30: 0.30922572010674393, mean: 30.96834580517896}
- id: brownian_sum
  model: {kind: brownian, drift: '0', variance_rate: '1', start: '0'}
  answers: {variance: 11.0, over_3: 0.18285614814075665}
- id: brownian_conditional
  model: {kind: brownian, drift: '0', variance_rate: '1', start: '0'}
  answers: {probability: 0.8758934605050382}
- id: brownian_covariance
  model: {kind: brownian, drift: '0', variance_rate: '1', start: '0'}
  answers:
    covariance:
    - [0.5, 0.5, 0.5]
    - [0.5, 2.0, 2.0]
    - [0.5, 2.0, 5.0]
    correlation: 0.6324555320336759
    both_positive: 0.3589764457877563
- id: brownian_drift
  model: {kind: brownian, drift: 1/2, variance_rate: '4', start: '1'}
  answers: {mean: 2.5, variance: 12.0, at_most_0: 0.23524321102939486}
- id: brownian_transformations
  model: {kind: brownian, drift: '0', variance_rate: '1', start: '0'}
  answers: {rescaled: 2.0, inverted: 2.0, restarted: 2.0, restarted_with_past: 0.0}
- id: brownian_from_walk
  model:
    kind: scaled_walk
    steps: [4, 100, 10000]
    rule: W(1) = S_n/sqrt(n)
  answers:
    probability: [0.9375, 0.8643734879630827, 0.8437523952446604]
    limit: 0.8413447460685429
- id: brownian_grid
  model: {kind: brownian, drift: '0', variance_rate: '1', start: '0', horizon: 1, steps: 1000}
  answers: {variance_at_quarter: 0.25, mean_abs_slope: 25.2313252202016, squares_mean: 1.0, squares_variance: 0.002}
