"""The LIME lab: compare settings, trace one explanation, and evaluate LIME against a known ground truth."""
