"""Load a table, select its target and features, then split it and encode it as arrays."""
