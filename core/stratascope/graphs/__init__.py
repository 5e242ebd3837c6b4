"""Spatial graphs and sums over them."""
