"""The steps that turn a user's model and tables into the validated, encoded parts of a `Study`."""
