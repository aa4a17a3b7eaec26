"""Groups of mutually exclusive 0/1 columns, which methods that perturb rows treat as one categorical feature."""
