"""The Scans page, on which one land at a time is inspected and adjusted."""
