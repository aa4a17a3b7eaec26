"""Families for scikit-learn's estimators, meta-estimators and pipelines."""
