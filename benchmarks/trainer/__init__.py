"""`hotrow train` beside other trainers: `python -m benchmarks.trainer --help`."""
