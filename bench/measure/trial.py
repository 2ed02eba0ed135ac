"""A trial is one backend on one case, after its first fit. Every later stage takes one."""

from dataclasses import dataclass

from bench.cases.case import Case
from bench.data.split import Split
from bench.measure.workload import Workload
from bench.results.stage_results import Timing, TrainingSummary
from bench.workers.messages import FitResult
from bench.workers.remote import RemoteModel


@dataclass(frozen=True, eq=False)
class Trial:
    workload: Workload
    label: str
    model: RemoteModel
    split: Split
    """The case's split, in the encoding that this backend takes."""
    trained: FitResult
    """The predictions and weights of the first fit."""
    training: TrainingSummary
    first_timing: Timing
    """The start-up and the first fit or call, without any round."""

    @property
    def case(self) -> Case:
        return self.workload.case

    @property
    def follows_recipe(self) -> bool:
        return self.model.worker.info.maths == "recipe"

    @property
    def first_s(self) -> float:
        assert self.first_timing.first_s is not None
        return self.first_timing.first_s
