"""Every difference between two trainings, topic by topic."""

from bench.scripts.compare.data import data_differences
from bench.scripts.compare.difference import Difference, Pair
from bench.scripts.compare.init import init_differences
from bench.scripts.compare.loop import batch_differences, loop_differences
from bench.scripts.compare.loss import loss_differences
from bench.scripts.compare.network import layer_differences
from bench.scripts.compare.optimizer import optimizer_differences, schedule_differences

TOPICS = (
    *(data_differences, layer_differences, init_differences, loss_differences),
    *(optimizer_differences, schedule_differences, batch_differences, loop_differences),
)


def differences(pair: Pair) -> list[Difference]:
    if not (pair.first.training and pair.second.training):
        return []
    return [difference for topic in TOPICS for difference in topic(pair)]
