"""What goes to collaborators: copies under pseudonyms, and packs."""
