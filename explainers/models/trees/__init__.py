"""Components of tree models: traversal kernels, sparse node values and link functions."""
