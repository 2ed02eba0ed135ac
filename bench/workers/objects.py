"""Backends passed as Python objects. Options store only strings, so each gets a target name."""

import hashlib
import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from backends.catalog import Entry
from bench.errors import InputError

TARGET_PREFIX = "object:"
registry: dict[str, Entry] = {}
"""The objects registered in this process. Runs never store them: loading must execute no code."""


def register_backend_object(backend: Any) -> str:
    """Pickle a class, function or estimator now, and return its target. Return a string as is."""
    if isinstance(backend, str):
        return backend
    import cloudpickle  # it also serializes the code of a class defined in a notebook

    if not (callable(backend) or hasattr(backend, "fit")):
        raise InputError(f"A backend must be a name, a class or an estimator, not {backend!r}.")
    try:
        pickled = cloudpickle.dumps(backend)
    except Exception as error:  # an object's own pickling can raise anything
        raise InputError(
            f"{_get_object_name(backend)} cannot be pickled for a worker: {error}"
        ) from None
    target = TARGET_PREFIX + hashlib.sha256(pickled).hexdigest()[:12]
    module = backend.__module__
    registry[target] = Entry(
        f"{module}:{_get_object_name(backend)}", pickled=pickled, path=tuple(sys.path)
    )
    return target


def replace_objects_with_targets(backends: Any) -> Any:
    """Return the option `backends` with each object registered and replaced by `NAME=TARGET`."""
    if isinstance(backends, str):
        return backends
    if isinstance(backends, Mapping):
        if invalid_names := [name for name in backends if not re.fullmatch("[^=@:#]+", str(name))]:
            raise InputError(
                f"The backend name {invalid_names[0]!r} must not contain =, @, : or #."
            )
        return [f"{name}={register_backend_object(backend)}" for name, backend in backends.items()]
    is_list = isinstance(backends, Iterable) and not hasattr(backends, "fit")
    return [
        each
        if isinstance(each, str)
        else f"{_get_object_name(each)}={register_backend_object(each)}"
        for each in (backends if is_list else [backends])
    ]


def _get_object_name(backend: Any) -> str:
    is_named = inspect.isclass(backend) or inspect.isfunction(backend)
    return (backend if is_named else type(backend)).__name__.strip("<>")
