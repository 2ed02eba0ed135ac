"""Every option, declared once for the command line, suite files and the Python API."""
