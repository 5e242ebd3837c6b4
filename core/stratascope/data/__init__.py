"""Plain containers: outcomes, samples of cells, spots and graphs."""
