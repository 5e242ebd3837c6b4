"""Filters and groups, how they were chosen, and so which test is valid."""
