"""Graphs, zones and clusters. Nothing here knows an outcome."""
