"""Run every benchmark."""

from benchmarks import expression, large_import, layer_speed, null_cohorts, planted_signals, real_cohorts
from benchmarks.cohorts import DATA

for benchmark in (layer_speed, large_import, planted_signals, null_cohorts):
    benchmark.main()
if DATA.is_dir():
    real_cohorts.main()
    expression.main()
else:
    print(f"\nSkipped the real cohorts: {DATA} is absent. STRATASCOPE_DATA names their folder.")
