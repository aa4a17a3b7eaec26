"""Families for the gradient-boosting libraries XGBoost, LightGBM and CatBoost."""
