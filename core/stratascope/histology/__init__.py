"""Slides, their crops and encoders, and gene panels."""
