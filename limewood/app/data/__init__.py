"""The Data page: a description of the current study, its exports, and the forms for uploading a user's data."""
