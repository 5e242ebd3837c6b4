"""The outcome model, its training and its explanation."""
