"""Run every benchmark."""

from benchmarks import expression, null_cohorts, planted_signals, real_cohorts, scale, screens, wide_panel
from benchmarks.cohorts import DATA
from benchmarks.speed import __main__ as speed

for benchmark in (speed, scale, wide_panel, planted_signals, null_cohorts):
    benchmark.main()
if DATA.is_dir():
    screens.main()
    real_cohorts.main()
    expression.main()
else:
    print(f"\nSkipped the real cohorts: {DATA} is absent. STRATASCOPE_DATA names their folder.")
