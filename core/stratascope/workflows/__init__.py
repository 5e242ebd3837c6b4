"""Whole tasks, from the store and back to it. Jobs, commands and the API all call these."""
