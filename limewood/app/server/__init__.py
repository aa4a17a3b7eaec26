"""The HTTP server: its start and stop, access control and session tracking."""
