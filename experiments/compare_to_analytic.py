"""Hold a run's estimates against the analytic values: compare_to_analytic.py DIR."""

import sys

import sojourn as sj

folder = sys.argv[1]

# The Parquet file is a plain table, so any comparison is a line or two of pandas.
rows = sj.load(folder).query("stderr > 0 and exact.notna()")
rows["z"] = (rows.estimate - rows.exact) / rows.stderr
print(rows.groupby(["model", "estimator", "name"]).z.agg(["count", "min", "max"]).round(2))

# A z-score misleads on skewed draws and in large sweeps; `check` allows for both.
verdicts = sj.check(folder).verdict
print(verdicts.value_counts().to_string())
sys.exit(1 if verdicts.isin(["fail", "error"]).any() else 0)
