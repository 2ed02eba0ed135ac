"""`report.html`: a self-contained page that makes no network request."""
