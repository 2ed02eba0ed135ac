"""The file formats of stored runs and models. Every release reads all earlier versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bench.errors import InputError


@dataclass(frozen=True)
class FileFormat:
    name: str
    version: int
    """The version that is written, and the newest that can be read."""

    @property
    def header(self) -> dict[str, Any]:
        return {"format": self.name, "version": self.version}

    def check_header(self, source: object, header: Mapping[str, Any]) -> None:
        """Raise `InputError` unless `header`, read from `source`, has a readable version."""
        if header["format"] != self.name or header["version"] not in range(1, self.version + 1):
            raise InputError(
                f"{source} has the format {header['format']} {header['version']}, and this SameFit "
                f"reads {self.name} up to {self.version}. Upgrade SameFit to open it."
            )


RUN = FileFormat("samefit-run", 5)
MODEL = FileFormat("samefit-model", 5)


def rename_keys(stored: Mapping[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
    """Return `stored` with each key that is in `new_keys` replaced, for a migration."""
    return {new_keys.get(key, key): value for key, value in stored.items()}
