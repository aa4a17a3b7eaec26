"""The Forest page: global views of the model."""
