"""Build every table and figure from a run directory, with no other input."""
