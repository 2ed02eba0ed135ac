"""Read bytes into a `Table`. To add a file format, add a module here and a branch in `load.py`."""
