"""A worker's entry point: `python -P launch.py FD NAME=FILE ...`.

SameFit's modules are loaded by file path, so the interpreter's environment needs only NumPy and a
framework, and no other package of the parent's environment leaks into it.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location

if __name__ == "__main__":
    for name, _, file in (argument.partition("=") for argument in sys.argv[2:]):
        spec = spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])

    from bench.workers.serve import serve_requests

    serve_requests(int(sys.argv[1]))
