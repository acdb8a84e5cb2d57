# Gibbs on a grid of two values, a colour at a time.
kind: checkerboard
