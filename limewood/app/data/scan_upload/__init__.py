"""The Data page's view in which a user uploads, edits and compares bullet scans."""
