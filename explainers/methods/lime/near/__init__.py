"""LIME with near neighbours: each sample is the case with some values replaced by values from other bins."""
