"""Differences in the batches, and in the loop around them."""

from collections.abc import Iterator

from backends import Recipe
from backends.layers import BatchNorm, Dropout
from bench.formatting import format_count
from bench.scripts.compare.difference import IN_A, Difference, Pair
from bench.scripts.training import Training

ORDERS = {
    "shuffle": "shuffles the rows for each epoch",
    "fixed": "takes the same batches in every epoch",
    "batches": "shuffles whole batches, so each keeps the same rows",
    "buffer": "shuffles within a small buffer, so rows stay near their places",
    "replacement": "draws rows with replacement",
}
CLEARING = {
    "": "clears the gradients for each step",
    "epoch": "lets the gradients of several steps pile up",
    "always": "never clears the gradients",
}


def batch_differences(pair: Pair) -> Iterator[Difference]:
    (a, b), lines = pair.trainings, pair.lines("batches")
    is_full = all(each.batch_size == len(each.X) for each in (a, b))
    if a.batch_size != b.batch_size and not is_full:
        sides = (f"{format_count(each.batch_size, 'row')} in a batch" for each in (a, b))
        change = f"Pass batch_size={a.batch_size}."
        yield Difference(
            "batches", "batch size", tuple(sides), lines, change, pair.copying("batch_size")
        )
    if a.order and b.order and a.order != b.order:
        about = "no shuffle" if "fixed" in (a.order, b.order) else "sampling"
        change = f"Make it one that {ORDERS[a.order]}."
        if {a.order, b.order} == {"shuffle", "fixed"}:
            change = f"Pass shuffle={a.order == 'shuffle'}."
        yield Difference(
            "batches",
            about,
            (ORDERS[a.order], ORDERS[b.order]),
            lines,
            change,
            pair.copying("order"),
        )
    if a.mixes_targets != b.mixes_targets:
        pairing = ["keeps each row with its target", "shuffles its inputs apart from their targets"]
        sides = (pairing[each.mixes_targets] for each in (a, b))
        change = "Index both by one permutation." if b.mixes_targets else IN_A
        introduce = pair.copying("mixes_targets")
        yield Difference("batches", "mixed-up targets", tuple(sides), lines, change, introduce)
    if a.drops_last != b.drops_last and all(len(each.X) % each.batch_size for each in (a, b)):
        sides = (f"{'drops' if each.drops_last else 'keeps'} a short last batch" for each in (a, b))
        change = f"Pass {pair.advice('drop_last', 'drop_remainder')}={a.drops_last}."
        yield Difference(
            "batches", "last batch", tuple(sides), lines, change, pair.copying("drops_last")
        )


def loop_differences(pair: Pair) -> Iterator[Difference]:
    (a, b), ours, theirs = pair.trainings, pair.first.trace, pair.second.trace
    # Under one rule, the epoch at which each stops is a matter of chance.
    stop_alike = ours.stopping and (ours.stopping, ours.planned_epochs) == (
        theirs.stopping,
        theirs.planned_epochs,
    )
    may_stop_alike = all(each.stopping or "restore" in each.lines for each in (ours, theirs)) and (
        "restore" in ours.lines | theirs.lines
    )
    batch_alike = a.steps_per_epoch == b.steps_per_epoch
    if abs(a.epochs - b.epochs) > (0 if batch_alike else 0.5) and not (
        stop_alike or may_stop_alike
    ):
        sides = [
            f"trains for {each.epochs:.4g} epochs"
            + (f", stopping {trace.stopping}" if trace.stopping else "")
            for each, trace in ((a, ours), (b, theirs))
        ]
        change = f"Stop {ours.stopping}." if ours.stopping else f"Train for {a.epochs:.4g} epochs."
        yield Difference(
            "loop",
            "epochs",
            tuple(sides),
            pair.lines("epochs", "backward"),
            change,
            pair.copying("epochs"),
        )
    if ours.steps_without_gradients != theirs.steps_without_gradients:
        ways = ["steps by its gradients", "has no gradients left when it steps, so never learns"]
        sides = [ways[each.steps_without_gradients] for each in (ours, theirs)]
        change = "Call optimizer.zero_grad() before backward(), and not between that and step()."
        change = change if theirs.steps_without_gradients else IN_A
        lines = pair.lines("backward")
        yield Difference("loop", "gradients cleared too soon", tuple(sides), lines, change, None)
    if a.uncleared != b.uncleared:
        change = "Call optimizer.zero_grad() in each step." if b.uncleared else IN_A
        sides = [CLEARING[a.uncleared], CLEARING[b.uncleared]]
        yield Difference(
            "loop",
            "gradients never cleared",
            tuple(sides),
            pair.lines("backward"),
            change,
            pair.copying("uncleared"),
        )
    if not all(map(_has_two_modes, (a, b))):
        return
    if abs(a.eval_share - b.eval_share) > 0.1:
        sides = [f"takes {each.eval_share:.0%} of its steps in eval mode" for each in (a, b)]
        change = pair.advice(
            "Call model.train() at the start of each epoch.", "Call the model with training=True."
        )
        change = change if b.eval_share > a.eval_share else IN_A
        yield Difference(
            "loop",
            "training in eval mode",
            tuple(sides),
            pair.lines("model call"),
            change,
            pair.copying("eval_share"),
        )
    if a.predicts_in_training_mode != b.predicts_in_training_mode:
        modes = ["predicts in eval mode", "predicts with dropout and BatchNorm as in training"]
        change = "Call model.eval() before predicting." if b.predicts_in_training_mode else IN_A
        sides = [modes[each.predicts_in_training_mode] for each in (a, b)]
        introduce = pair.copying("predicts_in_training_mode")
        yield Difference(
            "loop",
            "predicting without eval()",
            tuple(sides),
            pair.lines("predict"),
            change,
            introduce,
        )


def _has_two_modes(training: Training) -> bool:
    """Or may have, if its layers are not known."""
    recipe = Recipe(training.layers or ())
    return not training.layers or recipe.has(Dropout) or recipe.has(BatchNorm)
