"""Parse cell text as numbers, dates and categories."""
