"""The time loop of `run`, `run_batch` and `regret`, for every layout on both devices."""

from smdrepro.kernels.job import Job, State, Window
from smdrepro.kernels.mirror_step import Move, mirror_step
from smdrepro.kernels.records import Recorder
from smdrepro.kernels.run import Run
from smdrepro.kernels.stopping import Ending
from smdrepro.simd import any_lane, inline
from smdrepro.simd.teams import Team


@inline
def take_steps(job: Job, state: State, window: Window, team: Team) -> None:
    """Take the team's runs through a window of steps.

    Each turn makes the move that the last one chose and, in the same pass over the coordinates,
    predicts the next sample. So the first turn's move has length zero.
    """
    ending = Ending(job, state, window, team)
    if not any_lane(ending.active.value):
        return
    run = Run(job, state, window, team)
    recorder = Recorder(run, job, state, window)
    estimate, rule = run.algorithm.estimate, run.algorithm.rule
    move, t = Move(run.point.z, team.run_zero, rule.first_direction(run)), window.start
    while True:
        sample = estimate.next_sample(run)
        keep_w = estimate.reads_w or recorder.reads_w(t) or ending.reads_w(t)
        activation = mirror_step(run.point, move, sample.row, keep_w)
        recorder.write_if_due(t)
        if ending.all_have_ended(run, t, estimate.witness(activation) + 0 * move.step):
            break
        gradient = estimate.gradient(run, sample, activation)
        step = run.step_size(t, gradient)
        recorder.before_step(gradient, step)
        move, t = rule.move(run, gradient, step), t + 1
