"""Users' files to checked cohorts."""
