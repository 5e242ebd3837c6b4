"""Shared widgets, selection state and cached queries."""
