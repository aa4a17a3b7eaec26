"""Forests from R's randomForest, ranger and caret, read from .rds and .rda files without R."""
