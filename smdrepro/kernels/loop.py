"""The time loop of `run`, `run_batch` and `regret`, for every layout on both devices."""

from smdrepro.kernels.jit import formula
from smdrepro.kernels.job import CONVERGED, DIVERGED, UNWANTED, Job, Log, Span, State
from smdrepro.kernels.memory import Pointer, gather, scatter
from smdrepro.kernels.orders import CYCLIC, pass_key, row_index
from smdrepro.kernels.pack import Pack, any_lane, like, rarely, select
from smdrepro.kernels.potentials import Potential, dual_padding
from smdrepro.kernels.records import (
    DUAL,
    OTHER_ROW,
    PRIMAL,
    ROW,
    Frame,
    close_log,
    may_have_converged,
    open_log,
    scratch_vector,
    survey,
    tally,
    target_at,
    write_record,
)
from smdrepro.kernels.rows import expect, row_at
from smdrepro.kernels.steps import (
    Iterate,
    Sample,
    activation_slope,
    advance,
    pull_for,
    with_intercept,
)
from smdrepro.kernels.teams import Team, copy, load, masked, row_chooser, store, view_of


@formula
def _enter(psi: Potential, team: Team, run: Pack, span: Span, scratch: Pointer) -> Frame:
    z, w = scratch_vector(team, scratch, DUAL), scratch_vector(team, scratch, PRIMAL)
    source = view_of(team, span.source.values, run * span.source.run_stride)
    for chunk in range(team.n_chunks):
        dual = masked(team, chunk, load(source, team, chunk), dual_padding(psi))
        store(z, team, chunk, dual)
    return Frame(Iterate(team, z, w), run, scratch)


@formula
def _leave(state: State, frame: Frame, step: Pack, intercept: Pack) -> None:
    (team, z, w), run = frame.point, frame.run
    copy(team, z, view_of(team, state.dual, run * team.size))
    copy(team, w, view_of(team, state.primal, run * team.size))
    scatter(state.step, run, step)
    scatter(state.intercept, run, intercept)


@formula
def _end(state: State, run: Pack, step: Pack, ended: Pack, how: int, t: int) -> Pack:
    """Note how and when the `ended` runs ended, and return the step sizes with theirs zeroed."""
    ended = ended & (step > 0)
    scatter(state.ending, 2 * run, select(ended, how, gather(state.ending, 2 * run)))
    scatter(state.ending, 2 * run + 1, select(ended, t, gather(state.ending, 2 * run + 1)))
    return select(ended, 0.0, step)


@formula
def run_span(
    job: Job, log: Log | None, span: Span, team: Team, run: Pack, scratch: Pointer
) -> None:
    """Take the team's runs through a span of steps.

    Each turn applies the previous sample's pull and, in the same pass, finds the next sample's
    activation. `log` repeats `job.log` because Numba prunes a branch only on an argument.
    """
    algorithm, data, state = job.algorithm, job.data, job.state
    psi, loss, link, constraint, rule = algorithm
    matrix, targets, order = data
    step, intercept = gather(state.step, run), gather(state.intercept, run)
    if not any_lane(step > 0):
        return
    frame = _enter(psi, team, run, span, scratch)
    spare, other_spare = (
        scratch_vector(team, scratch, ROW),
        scratch_vector(team, scratch, OTHER_ROW),
    )

    t, record, next_record, next_check = span.start, span.next_record, -1, -1
    keep_always = keep_at_records = False
    if log is not None:
        open_log(log, job.reference, job.comparison, frame)
        next_record = log.times[record]
        if log.tolerance >= 0:
            next_check = (t // matrix.n_rows + 1) * matrix.n_rows
        varying_bound = log.slots.bound != UNWANTED and len(span.multipliers) > 0
        keep_always = varying_bound or log.slots.average != UNWANTED
        keep_at_records = max(log.slots.iterates, log.slots.loss, log.slots.divergence) != UNWANTED

    chooser, epoch, position = row_chooser(team, run), span.epoch, span.position
    key = pass_key(order, chooser, epoch)
    index = row_index(order, chooser, key, position)
    row, pull = row_at(matrix, team, chooser, index, other_spare), like(step, 0.0)
    while True:
        ahead, target = row_at(matrix, team, chooser, index, spare), target_at(targets, run, index)
        position += 1
        if rarely(position == order.period):
            epoch, position = epoch + 1, 0
            key = pass_key(order, chooser, epoch)
        index = row_index(order, chooser, key, position)
        expect(matrix, team, chooser, index, order.kind == CYCLIC)

        pause = (t == span.start) | (t == span.stop) | (t == next_check)
        keep = pause | keep_always | (keep_at_records & (t == next_record))
        activation = advance(psi, constraint, frame.point, pull, row, ahead, keep)
        activation, intercept = with_intercept(rule, activation, intercept, pull)
        broken = 0 * activation + 0 * pull != 0
        if rarely(any_lane(broken)) and any_lane(broken & (step > 0)):
            step = _end(state, run, step, broken, DIVERGED, t)
            if not any_lane(step > 0):
                break

        if pause or t == next_record:
            if log is not None:
                checking = t == next_check and may_have_converged(log, frame, step > 0)
                mean_loss = worst = step
                if checking or (t == next_record and log.slots.loss != UNWANTED):
                    mean_loss, worst = survey(algorithm, data, frame, intercept)
                if checking:
                    step = _end(state, run, step, worst <= log.tolerance, CONVERGED, t)
                if t == next_check:
                    next_check += matrix.n_rows
                if t == next_record:
                    write_record(psi, log, job.reference, frame, record, mean_loss)
                    record += 1
                    next_record = log.times[record]
            if t == span.stop or not any_lane(step > 0):
                break

        sample, eta = Sample(ahead, target, activation), step
        if len(span.multipliers) > 0:
            eta = step * span.multipliers[t - span.start]
        slope = activation_slope(loss, link, activation, target)
        if log is not None:
            tally(algorithm, log, job.comparison, frame, sample, eta, slope)
        pull = pull_for(rule, psi, frame.point, sample, eta, slope)
        row, spare, other_spare = ahead, other_spare, spare
        t += 1

    if log is not None:
        close_log(log, frame)
    _leave(state, frame, step, intercept)
