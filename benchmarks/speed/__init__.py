"""Each speed target beside its baseline, on the same cores in the same run."""
