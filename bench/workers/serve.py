"""Worker side: handle the parent's requests, one at a time."""

import gc
import os
import pickle
import platform
import socket
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from time import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from backends import Recipe, Runtime, Task
from backends.architectures import mlp
from backends.catalog import Entry, frameworks
from backends.factory import build, follows_recipe, trains, uses_recipe
from bench.errors import Status
from bench.workers import imports, isolation, memory
from bench.workers.inference import ServedModel
from bench.workers.messages import (
    ErrorReply,
    Job,
    WorkerInfo,
    receive_message,
    send_message,
)
from bench.workers.training import TrainableModel, load_array


class NotInstalledError(Exception):
    """The backend's framework is not installed. The message says how to install it."""


class Server:
    """The request handlers. `Worker.send_request` calls the public methods by name."""

    def __init__(self) -> None:
        self.models: dict[str, Any] = {}
        self.started_at = time()

    def import_backend(
        self, entry: Entry, checkout: tuple[Path, Path] | None, visible: list[str]
    ) -> None:
        """Import `entry`. `checkout` is a repository and an older commit's copy to import from."""
        self.entry, module = entry, entry.target.partition(":")[0]
        if entry.framework:
            isolation.hide_modules(entry, visible)
        else:
            sys.path += [*entry.path, str(Path.cwd())]  # last, so a user's file shadows no library
        if checkout:
            imports.use_checkout_for_imports(module, *checkout)
        for framework in reversed(entry.frameworks):
            if not find_spec(framework.module):
                raise NotInstalledError(framework.install_advice)
        self.factory = pickle.loads(entry.pickled) if entry.pickled else resolve_name(entry.target)
        if checkout:
            file = sys.modules[module].__file__ or ""
            if not Path(file).resolve().is_relative_to(checkout[1]):
                raise ImportError(f"{module} was imported from {file}, not from the older commit")

    def start_backend(
        self, device: str, threads: int, dtype: str, measure: str, params: Any
    ) -> WorkerInfo:
        """Configure the framework, and pay its one-off costs with a tiny fit or prediction."""
        entry, self.threads = self.entry, threads
        self.runtime = getattr(self.factory, "configure", lambda _: Runtime())(threads)
        self.device = "cuda" if self.runtime.gpu and device != "cpu" else "cpu"
        gpu_error = _to_one_line(self.runtime.gpu_error) or "no reason was reported"
        if device == "cuda" and entry.cuda and self.device != "cuda":
            module = entry.frameworks[-1].module
            raise RuntimeError(f"--device cuda, but {module} sees no GPU: {gpu_error}")
        gc.freeze()  # so collections between cases do not traverse the framework's objects
        self._warm_up(dtype, params, measure == "predict" and follows_recipe(self.factory))
        isolation.clear_hidden_modules()
        self.release_models()
        gc.freeze()
        libraries = threadpool_info()
        blas = {_describe_blas(each) for each in libraries if each["user_api"] == "blas"}
        plug_in = [] if entry.framework else [entry.target.partition(":")[0].partition(".")[0]]
        modules = [*plug_in, *(name for name in frameworks() if name in sys.modules)]
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in modules}
        return WorkerInfo(
            maths="recipe" if follows_recipe(self.factory) else "own",
            uses_recipe=uses_recipe(self.factory),
            can_train=trains(self.factory),
            can_tune=hasattr(self.factory, "tune"),
            device=self.device,
            gpu=self.runtime.gpu if self.device == "cuda" else None,
            gpu_error="" if self.runtime.gpu else gpu_error,
            threads=max([self.runtime.threads or 1, *(each["num_threads"] for each in libraries)]),
            blas=", ".join(sorted(blas)),
            versions={name: str(version) for name, version in versions.items() if version}
            | {"python": platform.python_version()},
            memory_mb=memory.get_resident_mb(),
            filled_cache=self.runtime.filled_cache() or self._has_written_bytecode(),
        )

    def load(self, name: str, job: Job) -> None:
        if not trains(self.factory):
            raise NotImplementedError("only predicts, so it needs --measure predict")
        self.models[name] = TrainableModel(self._build_model(name, job), job)

    def load_for_serving(self, name: str, job: Job) -> None:
        """Create a `ServedModel` for the batches in `job.X`.

        Without `job.initial_weights`, it serves the model already fitted under `name`.
        """
        batches = load_array(job.X)
        if job.initial_weights is None:
            fitted = self.models[name].model
            self.models[name] = ServedModel(lambda: fitted.predict, batches)
        else:
            predictor = self._build_model(name, job)
            build_forward = partial(predictor.serve, job.initial_weights, *batches.shape[1:])
            self.models[name] = ServedModel(build_forward, batches)

    def call_model_method(self, name: str, method: str, *arguments: Any) -> Any:
        return getattr(self.models[name], method)(*arguments)

    def get_peak_memory(self, name: str) -> tuple[float | None, float | None]:
        """Return the peak increase of host and GPU memory in MB, since `name` was loaded."""
        peak, initial = memory.get_peak_mb(), self.initial_mb
        gpu_peak = self._read_and_reset_gpu_peak_mb()
        increase = None if peak is None or initial is None else max(0.0, peak - initial)
        host_mb = None if increase is None else increase + self.models[name].data_mb
        return host_mb, gpu_peak and gpu_peak - self.initial_gpu_mb

    def release_models(self) -> float | None:
        """Delete all models, and return the remaining resident memory in MB."""
        self.models.clear()
        gc.collect()
        memory.reset_peak_memory()
        return memory.get_resident_mb()

    def _build_model(self, name: str, job: Job) -> Any:
        self.models.pop(name, None)
        memory.reset_peak_memory()
        self.initial_mb = memory.get_peak_mb()
        self._read_and_reset_gpu_peak_mb()  # so the next call returns the current usage
        self.initial_gpu_mb = self._read_and_reset_gpu_peak_mb() or 0.0
        model = build(
            self.factory,
            job.task,
            job.recipe,
            self.device,
            job.params,
            self.threads,
            job.code_columns,
        )
        # `build` adapts an estimator class or instance, but not one that a function returns.
        if hasattr(model, "__sklearn_tags__") and not hasattr(self.factory, "fit"):
            from backends.sklearn_models import users_estimator

            return users_estimator(model, job.task, job.recipe.seed, self.threads)
        if not hasattr(model, "fit") and not follows_recipe(self.factory):
            returned = type(model).__name__
            raise TypeError(f"{self.entry.target} returned a {returned}, which has no fit method")
        return model

    def _warm_up(self, dtype: str, params: dict[str, Any], should_predict: bool) -> None:
        X = np.random.default_rng(0).normal(size=(64, 4)).astype(dtype)
        recipe = Recipe(mlp([4]), epochs=1, dtype=dtype)
        for task, y in [(Task(), 1 + np.abs(X[:, 0])), (Task(2), np.arange(64) % 2)]:
            job = Job(task, recipe, X, y, params=params)
            try:
                if should_predict:
                    weights = recipe.draw_weights(4, task)
                    self.load_for_serving(
                        "warm-up", replace(job, X=X[None], initial_weights=weights)
                    )
                else:
                    self.load("warm-up", job)
                self.call_model_method("warm-up", "time_first_call" if should_predict else "fit")
            except Exception as error:  # a real fit reports an unsupported task or size
                if isolation.find_hidden_import(error):
                    raise
                traceback.print_exc()
            else:
                return

    def _has_written_bytecode(self) -> bool:
        """Return whether this start-up compiled a module, as the first after a uv install does."""
        for module in list(sys.modules.values()) if self.entry.framework else ():
            cached = getattr(getattr(module, "__spec__", None), "cached", None)
            with suppress(OSError):
                if isinstance(cached, str) and self.started_at < Path(cached).stat().st_mtime:
                    return True
        return False

    def _read_and_reset_gpu_peak_mb(self) -> float | None:
        measure = self.runtime.gpu_memory
        return measure() / 1e6 if measure and self.device == "cuda" else None


def serve_requests(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    memory.raise_oom_score()
    channel: Any = socket.socket(fileno=descriptor).makefile("rwb")
    server = Server()
    while channel.peek(1):
        request, arguments = receive_message(channel)
        try:
            reply = getattr(server, request)(*arguments)
        except Exception as error:
            reply = _make_error_reply(error)
        send_message(channel, reply)


def _make_error_reply(error: Exception) -> ErrorReply:
    if module := isolation.find_hidden_import(error):
        return ErrorReply(Status.FAILED, str(error), hidden_module=module)
    traceback.print_exc()
    message = _to_one_line(str(error))
    if isinstance(error, NotInstalledError):
        return ErrorReply(Status.SKIPPED, message, is_framework_missing=True)
    if isinstance(error, NotImplementedError):
        return ErrorReply(Status.SKIPPED, message or "does not support this case")
    if isinstance(error, MemoryError):
        return ErrorReply(Status.FAILED, f"ran out of memory: {message}".removesuffix(": "))
    return ErrorReply(Status.FAILED, f"{type(error).__name__}: {message}".removesuffix(": "))


def _to_one_line(message: str) -> str:
    return " ".join(message.split())[:300]


def _describe_blas(thread_pool: dict[str, Any]) -> str:
    return f"{thread_pool['internal_api']} {thread_pool.get('architecture', '')}".strip()
