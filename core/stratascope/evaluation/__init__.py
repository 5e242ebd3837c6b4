"""Baselines and controls that say how far a run can be believed."""
