"""Compose, sweep, run, store and check: the only code that knows Hydra or Parquet."""
