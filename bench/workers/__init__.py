"""Worker subprocesses, one per backend. Only a worker imports a framework."""
