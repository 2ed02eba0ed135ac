"""Fits for measuring effects, in `numba` wherever a recipe says exactly what is to be done."""

from dataclasses import replace

from backends import Array, Weights
from backends.frameworks import NUMBA
from backends.network import shapes
from bench.options.groups import Options
from bench.scripts.compare.difference import Pair
from bench.scripts.compare.topics import differences
from bench.scripts.nearest import as_training, nearest_recipe, task_of
from bench.scripts.objective import labels_of
from bench.scripts.recover.recovery import Recovery
from bench.scripts.training import Training
from bench.scripts.watch.trace import Trace
from bench.workers.messages import Job
from bench.workers.pool import WorkerPool
from bench.workers.remote import RemoteModel

# Below this many steps, the reference is done before a worker has started.
MIN_STEPS = 1000


class FastFit:
    def __init__(self, pool: WorkerPool, options: Options) -> None:
        self.pool, self.options = pool, replace(options, device="cpu")
        self._is_exact: dict[Training, bool] = {}

    def __call__(self, training: Training, rows: Array, seed: int) -> Weights | None:
        task = task_of(training)
        if not task or training.steps < MIN_STEPS or not NUMBA.installed_version:
            return None
        recipe, start = nearest_recipe(training), training.draw_weights(seed)
        if training not in self._is_exact:
            twin = as_training(recipe, task, training)
            unlike = differences(Pair(*(Recovery(Trace(), [], each) for each in (training, twin))))
            fits = shapes(start) == shapes(recipe.draw_weights(training.X.shape[1], task))
            self._is_exact[training] = fits and not unlike
        if not self._is_exact[training]:
            return None
        assert training.y is not None
        y = labels_of(training.y[rows]) if task.classes else training.y[rows, 0]
        recipe = replace(recipe, seed=seed, epochs=training.schedule(len(rows), seed).epochs)
        model = RemoteModel(self.pool.get_worker("numba", self.options), self.options)
        model.load(Job(task, recipe, training.X[rows], y, initial_weights=start))
        return model.fit_and_get_weights()[0]
