"""SHAP values: exact for tree and linear models, and estimated by permutation for other models."""
