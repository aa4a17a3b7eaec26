"""The Data page's view in which a user uploads a table and a model, and configures a study of them."""
