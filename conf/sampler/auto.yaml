# The sampler that suits the target.
kind: auto
