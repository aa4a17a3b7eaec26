"""The storage of each browser's uploads, their expiry, and the editable list of scans."""
