"""Inside a script's process: hooks that note what it trains, and change none of it.

The script may have an older Python, and modules named like ours. So this package is loaded by file
under another name, imports only itself, and imports NumPy only once a framework has.
"""
