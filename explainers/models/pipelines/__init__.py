"""Map the columns that a pipeline's final estimator receives back to the user's features."""
