"""HTML components that the dashboard and the reports share. All strings passed to them are escaped."""
