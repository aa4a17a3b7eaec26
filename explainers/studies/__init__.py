"""The `Study`: an immutable combination of a model, its reference table and the cases to explain."""
