"""The explanation methods (LIME, SHAP and forestFloor), their registry and their common result type."""
