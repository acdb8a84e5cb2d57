# This machine, on every core once the work is worth it.
kind: local
workers: null
