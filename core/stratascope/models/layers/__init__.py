"""What networks share: layers, and the compiled loops under them."""
