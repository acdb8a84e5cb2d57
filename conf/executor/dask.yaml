# An existing Dask cluster; give executor.address on the command line.
kind: dask
patience: 60
