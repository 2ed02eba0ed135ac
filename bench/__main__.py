"""The entry point of `python -m bench` and of the `samefit` script."""

import signal
import sys
from typing import Any

from bench.errors import EXIT_BAD_INPUT, POSIX_REQUIRED_MESSAGE


class _PandasImportBlocker:
    """Block pandas, which Arrow and scikit-learn import if it is installed.

    The command line never uses it, and the import would take a third of a short command.
    """

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is disabled on the command line", name=name)


def main() -> None:
    if sys.platform == "win32":
        print(POSIX_REQUIRED_MESSAGE, file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)

    from bench import cli, output

    sys.meta_path.insert(0, _PandasImportBlocker())
    # Handle SIGTERM like Ctrl-C, so that a cancelled CI job saves and prints its finished results.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output.escape_unencodable_stdout()
    cli.main()


if __name__ == "__main__":
    main()
