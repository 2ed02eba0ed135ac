"""Pair the versions of a backend that a gate compares."""

from bench import git
from bench.errors import InputError
from bench.options.groups import Options
from bench.workers.backend import (
    COMMIT_SEPARATOR,
    get_unaliased_backend_name,
    parse_backend_label,
    strip_copy_suffix,
)
from bench.workers.imports import find_import_root


def insert_backends_at_old_commit(
    labels: tuple[str, ...], aliases: str, commit: str
) -> tuple[str, ...]:
    """Return `labels` with each backend from this repository preceded by its `commit` version."""
    repository, expanded = git.find_repository_root(), []
    for label in labels:
        backend = parse_backend_label(label, aliases)
        module = backend.entry.target.partition(":")[0]
        directory = (
            None if backend.entry.framework or backend.entry.pickled else find_import_root(module)
        )
        if (
            repository
            and directory
            and directory.is_relative_to(repository)
            and "site-packages" not in directory.parts
        ):
            path = directory.relative_to(repository).joinpath(*module.split("."))
            if not (
                git.has_path_in_commit(commit, path)
                or git.has_path_in_commit(commit, path.with_suffix(".py"))
            ):
                raise InputError(f"--against: the module {module} is not in commit {commit}.")
            expanded.append(strip_copy_suffix(label) + COMMIT_SEPARATOR + commit)
        expanded.append(label)
    if len(expanded) == len(labels):
        raise InputError(
            "--against compares a plug-in backend with an earlier commit, but none of these is "
            "in this repository. Name one as --backends module:Name."
        )
    return tuple(dict.fromkeys(expanded))


def list_old_new_backend_pairs(options: Options) -> list[tuple[str, str]]:
    """Return `(old, new)` labels that pair each backend's first version with every later one."""
    first_labels, pairs = dict[str, str](), []
    versioned = {
        label.partition(COMMIT_SEPARATOR)[0]
        for label in options.backends
        if COMMIT_SEPARATOR in label
    }
    for label in options.backends:
        name = strip_copy_suffix(label.partition(COMMIT_SEPARATOR)[0])
        backend = name if name in versioned else get_unaliased_backend_name(label, options.aliases)
        if (first := first_labels.setdefault(backend, label)) != label:
            pairs.append((first, label))
    return pairs
