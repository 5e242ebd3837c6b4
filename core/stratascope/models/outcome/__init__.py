"""Outcome models. The registry finds each `ModelSpec` in the modules here."""
