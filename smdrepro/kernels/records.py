"""What a run writes down as it goes, and the test for stopping."""

from typing import Any, NamedTuple

from smdrepro.kernels.jit import formula
from smdrepro.kernels.job import UNWANTED, Comparison, Data, Log, PerRun
from smdrepro.kernels.links import link_value
from smdrepro.kernels.losses import loss_slope, loss_value
from smdrepro.kernels.memory import Pointer, at, gather, load_pack, scatter, store_pack
from smdrepro.kernels.pack import Pack, any_lane, like, maximum, width_of
from smdrepro.kernels.rows import dot, row_at, squared_norm
from smdrepro.kernels.steps import Algorithm, Iterate, Sample
from smdrepro.kernels.teams import (
    Scratch,
    Team,
    View,
    copy,
    load,
    row_chooser,
    store,
    team_sum,
    view_of,
)
from smdrepro.kernels.vectors import divergence_to_iterate

# A team's scratch memory holds these numbers, a pack each, and then these vectors.
ONLINE_LOSS, REGRET, GRADIENT_TERM, FARTHEST, INVERSE_STEP_RISE, LAST_STEP, WORST_SLOPE = range(7)
N_TALLIES = 7
DUAL, PRIMAL, ITERATE_SUM, COMPARATOR, REFERENCE, ROW, OTHER_ROW, SURVEY_ROW = range(8)
N_VECTORS = 8


class Frame(NamedTuple):
    point: Iterate
    run: Pack
    scratch: Pointer


@formula
def scratch_vector(team: Team, scratch: Pointer, slot: int) -> View:
    return Scratch(at(scratch, (N_TALLIES + slot * team.n_chunks) * width_of(team.zero)))


@formula
def _vector(frame: Frame, slot: int) -> View:
    return scratch_vector(frame.point.team, frame.scratch, slot)


@formula
def _get(frame: Frame, tally: int) -> Pack:
    return load_pack(at(frame.scratch, tally * width_of(frame.run)), frame.run)


@formula
def _set(frame: Frame, tally: int, value: Pack) -> None:
    store_pack(at(frame.scratch, tally * width_of(frame.run)), value)


@formula
def _fetch(frame: Frame, source: PerRun, slot: int) -> None:
    team = frame.point.team
    copy(team, view_of(team, source.values, frame.run * source.run_stride), _vector(frame, slot))


@formula
def open_log(log: Log, reference: PerRun | None, comparison: Any, frame: Frame) -> None:
    for tally in range(N_TALLIES):
        _set(frame, tally, gather(log.tallies, frame.run * N_TALLIES + tally))
    if log.slots.average != UNWANTED:
        _fetch(frame, PerRun(log.iterate_sums, frame.point.team.size), ITERATE_SUM)
    if reference is not None:
        _fetch(frame, reference, REFERENCE)
    if comparison is not None:
        _fetch(frame, comparison.comparator, COMPARATOR)


@formula
def close_log(log: Log, frame: Frame) -> None:
    team = frame.point.team
    for tally in range(N_TALLIES):
        scatter(log.tallies, frame.run * N_TALLIES + tally, _get(frame, tally))
    if log.slots.average != UNWANTED:
        sums = view_of(team, log.iterate_sums, frame.run * team.size)
        copy(team, _vector(frame, ITERATE_SUM), sums)


@formula
def target_at(targets: PerRun, run: Pack, index: Pack) -> Pack:
    if targets.run_stride == 0:
        return like(gather(targets.values, run * 0), gather(targets.values, index))
    return gather(targets.values, run * targets.run_stride + index)


@formula
def survey(algorithm: Algorithm, data: Data, frame: Frame, intercept: Pack) -> tuple[Pack, Pack]:
    """The mean loss over all rows at the current iterate, and the largest |loss slope|."""
    team, chooser = frame.point.team, row_chooser(frame.point.team, frame.run)
    total = worst = team_sum(team, team.zero)
    for position in range(data.matrix.n_rows):
        index = like(chooser, position)
        row = row_at(data.matrix, team, chooser, index, _vector(frame, SURVEY_ROW))
        prediction = link_value(algorithm.link, dot(team, row, frame.point.w) + intercept)
        target = target_at(data.targets, frame.run, index)
        total = total + loss_value(algorithm.loss, prediction, target)
        worst = maximum(abs(loss_slope(algorithm.loss, prediction, target)), worst)
    return total / data.matrix.n_rows, worst


@formula
def may_have_converged(log: Log, frame: Frame, running: Pack) -> bool:
    """Whether a run saw only small slopes since the last call, so that a survey is worthwhile."""
    seen = _get(frame, WORST_SLOPE)
    _set(frame, WORST_SLOPE, like(seen, 0.0))
    return any_lane(running & (seen <= log.tolerance))


@formula
def _tally_bound(
    psi: Any, comparison: Comparison, frame: Frame, row: View, eta: Pack, slope: Pack
) -> None:
    """Regret ≤ Σ D(u, w_t) (1/η_t − 1/η_{t−1})₊ + Σ η_t ‖∇_t‖²_* / 2λ, with 1/η_0 = 0.

    Each D is replaced by the largest so far, so a constant step needs only the first.
    """
    team, z, w = frame.point
    size = squared_norm(comparison.dual_norm, team, row)
    term = eta * slope * slope * size * (0.5 / comparison.modulus)
    _set(frame, GRADIENT_TERM, _get(frame, GRADIENT_TERM) + term)
    last = _get(frame, LAST_STEP)
    if any_lane(eta < last):
        distance = divergence_to_iterate(psi, team, _vector(frame, COMPARATOR), w, z)
        _set(frame, FARTHEST, maximum(distance, _get(frame, FARTHEST)))
        _set(frame, INVERSE_STEP_RISE, _get(frame, INVERSE_STEP_RISE) + (1 / eta - 1 / last))
    _set(frame, LAST_STEP, eta)


@formula
def tally(
    algorithm: Algorithm,
    log: Log,
    comparison: Comparison | None,
    frame: Frame,
    sample: Sample,
    eta: Pack,
    slope: Pack,
) -> None:
    """Add the step about to be taken to the running sums."""
    team, slots, loss = frame.point.team, log.slots, algorithm.loss
    prediction = link_value(algorithm.link, sample.activation)
    if log.tolerance >= 0:
        size = abs(loss_slope(loss, prediction, sample.target))
        _set(frame, WORST_SLOPE, maximum(size, _get(frame, WORST_SLOPE)))
    if slots.average != UNWANTED:
        sums = _vector(frame, ITERATE_SUM)
        for chunk in range(team.n_chunks):
            store(sums, team, chunk, load(sums, team, chunk) + load(frame.point.w, team, chunk))
    if slots.online_loss != UNWANTED:
        suffered = loss_value(loss, prediction, sample.target)
        _set(frame, ONLINE_LOSS, _get(frame, ONLINE_LOSS) + suffered)
    if comparison is not None:
        rival = link_value(algorithm.link, dot(team, sample.row, _vector(frame, COMPARATOR)))
        excess = loss_value(loss, prediction, sample.target) - loss_value(
            loss, rival, sample.target
        )
        _set(frame, REGRET, _get(frame, REGRET) + excess)
        if slots.bound != UNWANTED:
            _tally_bound(algorithm.psi, comparison, frame, sample.row, eta, slope)


@formula
def _write(log: Log, run: Pack, slot: int, record: int, value: Pack) -> None:
    if slot != UNWANTED:
        _, n_slots, n_records = log.curves.shape
        scatter(log.curves, (run * n_slots + slot) * n_records + record, value)


@formula
def _path(log: Log, team: Team, run: Pack, slot: int, record: int) -> View:
    _, n_slots, n_records, size = log.paths.shape
    return view_of(team, log.paths, ((run * n_slots + slot) * n_records + record) * size)


@formula
def write_record(
    psi: Any, log: Log, reference: PerRun | None, frame: Frame, record: int, mean_loss: Pack
) -> None:
    (team, z, w), run, slots = frame.point, frame.run, log.slots
    if slots.iterates != UNWANTED:
        copy(team, w, _path(log, team, run, slots.iterates, record))
    if slots.average != UNWANTED:
        t = log.times[record]
        sums, path = _vector(frame, ITERATE_SUM), _path(log, team, run, slots.average, record)
        for chunk in range(team.n_chunks):
            store(path, team, chunk, load(sums, team, chunk) / t if t else load(w, team, chunk))
    _write(log, run, slots.loss, record, mean_loss)
    _write(log, run, slots.online_loss, record, _get(frame, ONLINE_LOSS))
    _write(log, run, slots.regret, record, _get(frame, REGRET))
    distance_term = _get(frame, FARTHEST) * _get(frame, INVERSE_STEP_RISE)
    _write(log, run, slots.bound, record, distance_term + _get(frame, GRADIENT_TERM))
    if reference is not None:
        distance = divergence_to_iterate(psi, team, _vector(frame, REFERENCE), w, z)
        _write(log, run, slots.divergence, record, distance)
