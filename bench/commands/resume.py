"""`run --resume`: plan the rest of a stored run, if new records would be comparable."""

import json
from dataclasses import replace
from pathlib import Path

from bench.cases.backend_selection import assign_backend_labels
from bench.cases.case import Case
from bench.cases.request import Request
from bench.cases.run_plan import RunPlan
from bench.cases.table_cache import TableCache
from bench.errors import InputError
from bench.machine import get_machine, get_package_versions
from bench.options.declare import format_flag, parse_name_list, parse_option_values
from bench.options.groups import Options
from bench.redaction import REDACTED, redact_options
from bench.results.record import Record
from bench.results.store import RunDirectory
from bench.workers import objects
from bench.workers.backend import parse_backend_label
from bench.workers.pool import fetch_backend_worker_info


def plan_resumed_run(path: Path, request: Request) -> RunPlan:
    """Raise `InputError` if the machine, a version or the data has changed since the run began."""
    directory = RunDirectory(path)
    manifest = directory.manifest
    if manifest.script:
        raise InputError("Cannot resume a --script run, which stores no rows. Run it again.")
    has_secrets = any(REDACTED in case.options.params for case in manifest.cases)
    _check_resume_options(request, has_secrets)
    old, new = (f"{m.hardware} with {m.cores} cores" for m in (manifest.machine, get_machine()))
    if old != new:
        raise InputError(f"Cannot resume: the machine was {old}, and is now {new}.")
    _check_same_versions(manifest.versions, get_package_versions())
    cases = [
        replace(c, options=_restore_unstored_options(c.options, request)) for c in manifest.cases
    ]
    _check_worker_versions(cases, directory.read_records())
    tables = TableCache(request.frames)
    for key, options in {case.problem: case.options for case in manifest.cases}.items():
        if tables.load_problem_and_get_key(options) != key:
            files = " or ".join(filter(None, [options.data, options.test_data]))
            raise InputError(f"Cannot resume: the data in {files} has changed since the run began.")
    return RunPlan(manifest.name, manifest.command, request.run_options, cases, tables)


def _restore_unstored_options(options: Options, request: Request) -> Options:
    """Return `options` with the request's timeout, secrets and objects, which no run stores."""
    given = request.case_options
    options = replace(options, **parse_option_values(Options, {"timeout": given.get("timeout")}))
    if REDACTED in options.params:
        params = parse_option_values(Options, {"params": given.get("params", "{}")})
        if redact_options(params) != {"params": options.params}:
            raise InputError("A run stores no secret in --params. To resume, give the same again.")
        options = replace(options, **params)
    relabelled = assign_backend_labels(options, parse_name_list(given.get("backends", ())))
    aliases = json.loads(options.aliases) | json.loads(relabelled.aliases)
    return replace(options, aliases=json.dumps(aliases))


def _check_resume_options(request: Request, has_secrets: bool) -> None:
    given, allowed = request.case_options, {"timeout"}
    if request.frames:
        allowed |= {"data", "test_data"}
    if has_secrets:
        allowed.add("params")
    if any(objects.TARGET_PREFIX in name for name in parse_name_list(given.get("backends", ()))):
        allowed.add("backends")
    extra = [key for key in given if key not in allowed]
    extra += [key for key in ("out", "only", "against") if getattr(request.run_options, key)]
    if extra or request.suite:
        flags = ", ".join(map(format_flag, extra)) or "the suite"
        raise InputError(f"--resume reads its options from the run directory: remove {flags}.")


def _check_worker_versions(cases: list[Case], records: list[Record]) -> None:
    """Only a worker knows the version of a plug-in, or of a framework in another environment."""
    stored = {r.backend: r.environment.versions for r in records if r.environment.versions}
    for label, options in {b: case.options for case in cases for b in case.backends}.items():
        backend = parse_backend_label(label, options.aliases)
        is_external = backend.python or not backend.entry.framework
        if is_external and label in stored and (info := fetch_backend_worker_info(label, options)):
            _check_same_versions(stored[label], info.versions)


def _check_same_versions(old: dict[str, str], new: dict[str, str]) -> None:
    for name, version in old.items():
        if (current := new.get(name, "not installed")) != version:
            raise InputError(f"Cannot resume: {name} was {version}, and is now {current}.")
