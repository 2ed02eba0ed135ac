"""Turn case specs into cases: read each table, resolve defaults, and reject invalid options."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from backends.catalog import Entry
from bench import git
from bench.cases.backend_selection import assign_backend_labels, list_default_backends
from bench.cases.case import DETAILED_CASES, Case, compute_json_hash
from bench.cases.recipe import apply_tuned_defaults, resolve_recipe_options
from bench.cases.suite import MAX_CASES, CaseSpec
from bench.cases.table_cache import TableCache
from bench.cases.versions import insert_backends_at_old_commit, list_old_new_backend_pairs
from bench.data.problem import Problem
from bench.data.read.builtin import BUILTIN_DATASETS
from bench.errors import InputError, make_unknown_name_error
from bench.metrics import METRICS
from bench.options.data import SplitOptions
from bench.options.declare import select_option_group
from bench.options.groups import Options
from bench.workers.backend import parse_backend_label
from bench.workers.pool import fetch_backend_worker_info


def plan_cases(
    specs: Sequence[CaseSpec], tables: TableCache, against: str | None = None
) -> list[Case]:
    if sum(spec.options.folds or 1 for spec in specs) > MAX_CASES:
        raise InputError(f"With its folds, this run has more than {MAX_CASES:,} cases.")

    @cache
    def get_catalog_entry(label: str, aliases: str) -> Entry:
        """For a plug-in, ask a worker whether it uses the recipe."""
        if (entry := parse_backend_label(label, aliases).entry).maths:
            return entry
        info = fetch_backend_worker_info(label, replace(specs[0].options, aliases=aliases))
        if info is None:
            return replace(entry, uses_recipe=True)
        return replace(entry, maths=info.maths, uses_recipe=info.uses_recipe)

    def should_tune_recipe(options: Options) -> bool:
        """True only for built-in recipe backends: a plug-in may support only plain MLPs."""
        labels, aliases = options.backends, options.aliases
        if not any(parse_backend_label(label, aliases).entry.maths == "recipe" for label in labels):
            return False
        entries = (get_catalog_entry(label, aliases) for label in labels)
        return all(entry.framework or entry.maths != "recipe" for entry in entries)

    commit = git.resolve_commit(against) if against else ""
    add_old_versions = cache(insert_backends_at_old_commit)
    cases: dict[str, Case] = {}
    first_case_ids: dict[Any, str] = {}
    case_count = 0
    has_class_weights = any(spec.options.class_weight for spec in specs)  # a sweep has one metric
    for spec in specs:
        key = tables.load_problem_and_get_key(spec.options)
        problem = tables.problems[key]
        options, train_row_count = _resolve_data_dependent_defaults(
            spec.options, problem, has_class_weights
        )
        is_tuned = not spec.has_explicit_recipe and should_tune_recipe(options)
        options = resolve_recipe_options(
            apply_tuned_defaults(options, train_row_count) if is_tuned else options,
            train_row_count,
            problem.task,
        )
        if commit:
            options = replace(
                options, backends=add_old_versions(options.backends, options.aliases, commit)
            )
        _validate_options(options, problem)
        for fold in range(options.folds or 1):
            case_id = compute_json_hash(key, spec.name, vars(options), fold)
            if case_id in cases:
                continue
            reused = {}
            for label in options.backends:
                first_case_id = first_case_ids.setdefault(
                    _make_record_reuse_key(label, key, options, fold), case_id
                )
                if (
                    first_case_id != case_id
                    and not get_catalog_entry(label, options.aliases).uses_recipe
                ):
                    reused[label] = first_case_id
            if fold == 0:
                case_count += 1
            cases[case_id] = Case(
                id=case_id,
                name=spec.name or problem.name,
                about=spec.description,
                sweep=spec.sweep,
                options=options,
                fold=fold,
                problem=key,
                dataset=problem.name,
                task=problem.task,
                reused_from=reused,
                has_figures=fold == 0 and case_count <= DETAILED_CASES,
                is_tuned=is_tuned,
            )
    return _mark_cases_in_model_selection(list(cases.values()))


def _mark_cases_in_model_selection(cases: list[Case]) -> list[Case]:
    """Set `is_selection_candidate`. A case with no grid and no test rows only times training."""

    def can_take_part_in_selection(case: Case) -> bool:
        options = case.options
        has_test_rows = options.test_size or options.folds or options.test_data
        return (
            not case.measures_prediction
            and not options.fail_above
            and bool(case.sweep or has_test_rows)
        )

    sizes = Counter(
        case.selection_key for case in cases if can_take_part_in_selection(case) and not case.fold
    )
    return [
        replace(
            c, is_selection_candidate=can_take_part_in_selection(c) and sizes[c.selection_key] > 1
        )
        for c in cases
    ]


def _make_record_reuse_key(label: str, problem: str, options: Options, fold: int) -> Any:
    """Return everything that a non-recipe backend's record depends on."""
    params = json.dumps(parse_backend_label(label, options.aliases).get_params(options.params))
    backend = (label, options.aliases, params, options.device, options.threads, options.dtype)
    measurement = (options.measure, options.predict_rows, options.metric, options.seeds)
    return backend, measurement, problem, select_option_group(options, SplitOptions), fold


def _resolve_data_dependent_defaults(
    options: Options, problem: Problem, has_class_weights: bool
) -> tuple[Options, int]:
    """Return `options` with backends, paths and metric, and the approximate training row count."""
    held_out = 0 if options.test_data else 1 / options.folds if options.folds else options.test_size
    train_row_count = max(1, int(problem.row_count * (1 - held_out) * (1 - options.validation)))
    is_imbalanced = problem.has_rare_class or (has_class_weights and problem.task.classes)
    default_metric = "roc_auc" if is_imbalanced else "accuracy" if problem.task.classes else "r2"
    resolved = replace(
        assign_backend_labels(
            options,
            options.backends
            or list_default_backends(options, train_row_count * problem.task.outputs),
        ),
        data=_resolve_source_path(options.data),
        test_data=_resolve_source_path(options.test_data),
        metric=options.metric or default_metric,
    )
    return resolved, train_row_count


def _resolve_source_path(source: str | None) -> str | None:
    """Return a file's absolute path, so that a run resumes from any working directory."""
    is_file = source and source not in BUILTIN_DATASETS and Path(source).is_file()
    return str(Path(source).absolute()) if source and is_file else source


def _validate_options(options: Options, problem: Problem) -> None:
    valid_metrics = [
        name for name in METRICS if METRICS[name].is_classification == bool(problem.task.classes)
    ]
    if options.metric not in valid_metrics:
        raise InputError(
            f"--metric {options.metric} does not apply to {problem.name}, "
            f"a {problem.task.kind} task. Choose from: {', '.join(valid_metrics)}."
        )
    if options.measure == "fit" and options.predict_rows != Options.predict_rows:
        raise InputError("--predict-rows requires --measure predict.")
    if options.measure == "predict" and (options.reach is not None or options.seeds > 1):
        flag = "--seeds" if options.seeds > 1 else "--reach"
        raise InputError(f"{flag} applies to training, and not to --measure predict.")
    if options.reach is not None and not (options.test_size or options.folds or options.test_data):
        raise InputError("--reach needs test rows, but --test-size 0 leaves none.")
    if options.fail_above and not list_old_new_backend_pairs(options):
        raise InputError(
            "--fail-above needs two versions of one backend. Give --backends NAME@OLD_PYTHON,"
            "NAME@NEW_PYTHON, or --against GIT_REF for a backend of your own."
        )
    for label in options.backends:
        backend = parse_backend_label(label, options.aliases)
        is_builtin_recipe = backend.entry.framework and backend.entry.maths == "recipe"
        if is_builtin_recipe and backend.get_params(options.params):
            raise InputError(f"{label} takes no --params: the recipe options configure it.")
    backend_names = [
        name
        for label in options.backends
        for name in (label, parse_backend_label(label, options.aliases).name)
    ]
    for name in json.loads(options.params):
        if name not in backend_names:
            raise make_unknown_name_error("backend in params", name, backend_names)
