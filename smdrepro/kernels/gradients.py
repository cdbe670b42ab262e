"""How a step's gradient is made from samples: from one, or as the mean of a minibatch."""

from typing import Any, NamedTuple

from smdrepro.kernels.run import Run
from smdrepro.parts.tables import Sample
from smdrepro.simd import Cell, Pack, as_float64, inline, like
from smdrepro.simd.trees import Fixed, Node
from smdrepro.simd.views import Held, View

_LONGEST_FLOAT32_SUM = 256


class Gradient(NamedTuple):
    """scale · vector, which is left as a product to spare a pass over the coordinates."""

    scale: Pack
    vector: View
    slope: Pack  # In the intercept.
    sample: Any = None  # The sample and its activation, if there is only one.
    activation: Pack = None

    def squared_norm(self, run: Run) -> Pack:
        size = self.scale * self.scale * run.algorithm.dual_norm.squared(self.vector)
        rate = run.algorithm.intercept_rate
        return size if rate is None else size + rate * self.slope * self.slope


class OneSample(Node):
    size = rows_at_once = 1
    reads_w = False

    def open(self, run: Run) -> None:
        pass

    def blank(self, run: Run) -> View:
        """A finite vector of the same kind as the gradients'."""
        return run.samples.blank()

    def next_sample(self, run: Run) -> Sample:
        return run.samples.next()

    def witness(self, activation: Pack) -> Pack:
        """A number that grows with the activations, and is not finite if the iterate is not."""
        return activation

    def gradient(self, run: Run, sample: Sample, activation: Pack) -> Gradient:
        slope = run.slope(sample, activation)
        return Gradient(slope, sample.row, slope, sample, activation)


class Minibatch(Node):
    """The mean gradient of the next `size` samples."""

    reads_w = True

    def __init__(self, size: int, rows_at_once: int) -> None:
        self.size, self.is_long = size, size > _LONGEST_FLOAT32_SUM
        self.rows_at_once = Fixed(rows_at_once)  # They share each load of w and of the sum.

    def open(self, run: Run) -> None:
        self.team = run.team.in_float64() if self.is_long else run.team
        self.sum = self.team.vector().fill(lambda chunk: self.team.zero)
        self.latest = Cell(run.team.run_zero)

    def blank(self, run: Run) -> View:
        return self.sum

    def next_sample(self, run: Run) -> Sample:
        """A row of zeros, whose product with w is NaN exactly if w is not finite."""
        return Sample(Held(run.team, 0.0), None, None)

    def witness(self, activation: Pack) -> Pack:
        return activation + self.latest.value

    @inline
    def gradient(self, run: Run, sample: Sample, activation: Pack) -> Gradient:
        self.sum.fill(lambda chunk: self.team.zero)
        slopes = as_float64(run.team.run_zero)
        for _ in range(self.size // self.rows_at_once):
            slopes = slopes + self._add(run, self.rows_at_once)
        if self.rows_at_once > 1:
            for _ in range(self.size % self.rows_at_once):
                slopes = slopes + self._add(run, 1)
        share = like(activation, 1 / self.size)
        return Gradient(share, self.sum, share * like(activation, slopes))

    @inline
    def _add(self, run: Run, count: int) -> Pack:
        """Add the next samples' gradients to the sum, and return the sum of their slopes."""
        samples = [run.samples.next() for _ in range(count)]
        team, first = run.team, samples[0].row
        w, total = first.beside(run.point.w), first.beside(self.sum)

        def products(chunk: Any) -> list[Pack]:
            weights, *rows = w[chunk], *(sample.row[chunk] for sample in samples)
            return [weights * row for row in rows]

        activations = team.totals(products, count, first.chunks())
        seen, self.latest.value = zip(samples, activations, strict=True), activations[0]
        slopes = [run.slope(sample, activation, 1 / self.size) for sample, activation in seen]
        for chunk in first.chunks():
            entries = total[chunk]
            for k in range(count):
                entries = entries + slopes[k] * samples[k].row[chunk]
            total[chunk] = entries
        return sum(slopes[1:], slopes[0])
