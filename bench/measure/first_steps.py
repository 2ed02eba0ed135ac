"""Truncate a job to its first steps. To a backend, the result is an ordinary job."""

from dataclasses import replace

from backends import Schedule
from bench.workers.messages import Job


def list_valid_prefix_step_counts(schedule: Schedule) -> list[int]:
    """Return the step counts at which a fit can end: any in the first epoch, then whole epochs."""
    steps_per_epoch = schedule.steps_per_epoch
    return [
        *range(1, steps_per_epoch),
        *range(steps_per_epoch, schedule.steps + 1, steps_per_epoch),
    ]


def truncate_job_to_first_steps(job: Job, schedule: Schedule, steps: int) -> Job:
    """Return a job for the first `steps` steps, rounded down to a valid prefix length.

    From one epoch up, the job keeps its `X` and `y`.
    """
    recipe = replace(job.recipe, planned_steps=job.recipe.planned_steps or schedule.steps)
    if steps >= schedule.steps_per_epoch:
        return replace(job, recipe=replace(recipe, epochs=steps // schedule.steps_per_epoch))
    assert not isinstance(job.X, str) and not isinstance(job.y, str)
    visited_rows = schedule.order(0)[: steps * schedule.batch_size]
    order = "fixed" if job.recipe.order == "fixed" else "shuffle"
    recipe = replace(recipe, epochs=1, order=order)
    inverse_shuffle = recipe.draw_schedule(len(visited_rows)).order(0).argsort()
    rows = visited_rows[inverse_shuffle]
    return Job(job.task, recipe, job.X[rows], job.y[rows], initial_weights=job.initial_weights)
