"""From what the hooks saw to a `Training`. Only values are compared: no source is parsed."""
