"""The LIME lab: views that compare LIME's settings by faithfulness and stability."""
