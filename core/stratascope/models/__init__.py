"""The contracts for models, their registry, and the models."""
