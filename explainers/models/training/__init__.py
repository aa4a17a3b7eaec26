"""The models that Limewood fits itself when a study has a target but no model."""
