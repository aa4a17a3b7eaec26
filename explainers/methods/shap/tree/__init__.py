"""Exact SHAP values of tree models, path-dependent and interventional, and their numba kernels."""
