"""HierarchicalDAEW: gene expression from H&E, with uncertainty."""
