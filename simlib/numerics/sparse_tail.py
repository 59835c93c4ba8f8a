"""A factor whose tail is too large to be dense, as when thousands of sires are crossed with herds.

The sparse columns are exact. The tail is scaled to I + N and solved by conjugate gradients, and its inverse
is estimated only where the pattern has an element (equation 21 of docs/derivations.md).
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from simlib.errors import ConvergenceError
from simlib.jit import fast_kernel, kernel
from simlib.numerics.factor import Eliminated, SelectedInverse
from simlib.numerics.lanes import WIDTH, fill, load, store
from simlib.numerics.ordering import Elimination
from simlib.numerics.product import column_dots, inner
from simlib.numerics.simd import LANES, aligned

SOLVED, ROUGH = 1e-7, 2e-3  # residuals, as a share of the right-hand side
_MAX_ITERATIONS = 5000
_FEW_COLUMNS = 3  # are solved one by one
_WEAK, _MOST_WEAK = 0.02, 8 * LANES  # the eigenvalue below which a direction is weak, and how many are kept
_GROWTH = 200  # of the probes' squares in a solve, above which weak directions are still missing
_INDEPENDENT = 1e-6  # of a unit vector's squares, which the others must leave for it to count
_TINY = 1e-30
Pair = tuple[np.ndarray, np.ndarray]


class SparseTailFactor(Eliminated):
    """`near` is the factor of a similar matrix, whose solutions serve as a start.

    A few directions are far less certain than all others, such as genetic trend against herd-years. They
    would slow the solves and be most of the noise, so they are found and inverted exactly.
    """

    def __init__(
        self,
        matrix: sp.sparray,
        elimination: Elimination,
        seed: int,
        tolerance: float = ROUGH,
        near: "SparseTailFactor | None" = None,
    ) -> None:
        super().__init__(matrix, elimination)
        starts = self.starts[self.split :]
        self._first, self._unit = starts[0], self.pivots[self.split :, None] ** -0.5
        self._pattern: Pair = (
            near._pattern if near else (starts - starts[0], self.rows[starts[0] :] - np.uint32(self.split))
        )
        self._links = self.values[starts[0] :]
        _scale(*self._pattern, self._unit[:, 0], self._links)
        self._short_links = self._links.astype(np.float32)

        # The probes are always the same, so that the estimates change smoothly with the matrix.
        self._linked = self._times_links(self._signs(np.random.default_rng([seed, 3])))
        self._search: np.random.Generator = near._search if near else np.random.default_rng([seed, 5])
        self._most_growth: float = near._most_growth if near else _GROWTH
        rescaled = near._unit / self._unit if near else 0 * self._unit
        self._set_weak(near._weak * rescaled if near else self._solved_signs(np.empty((len(self._unit), 0))))
        self._probed: np.ndarray = self._solve_rest(
            self._linked, tolerance, near._probed * rescaled if near else None
        )
        while (growth := self._growth) > self._most_growth:
            self._set_weak(np.hstack([self._weak, self._solved_signs(self._weak)]))
            self._probed = self._solve_rest(self._linked, tolerance, self._probed)
            if self._growth > 0.8 * growth:  # what is left is spread over too many directions
                self._most_growth = 2 * self._growth

    def solve(self, b: np.ndarray, tolerance: float = SOLVED, start: np.ndarray | None = None) -> np.ndarray:
        """A `start` is for a single column."""
        x = self._down(b)
        tail = x[self.split :]
        tail *= self._unit
        # Single precision has little range, so each column is solved at a size of 1.
        sizes = np.abs(tail).max(axis=0, initial=np.finfo(float).tiny)
        tail /= sizes
        if x.shape[1] > _FEW_COLUMNS and tolerance >= ROUGH:
            for part in _blocks(tail):
                rest = self._solve_rest(_short(part), tolerance)[:, : part.shape[1]]
                part[:] = rest + self._weak @ (self._weak.T @ part)
        else:
            first = None if start is None else start[self.order[self.split :]] / (self._unit * sizes)
            for column in np.split(tail, x.shape[1], axis=1):
                column[:] = self._solve_tail(column.copy(), tolerance, self._weak, first)
        tail *= self._unit * sizes
        return self._up(x)

    def tail_inverse(self, off: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        """By probes. Their noise cancels in sums over records, but not in single elements."""
        return self._estimate(off, diagonal, self._pairs)

    def sampled_inverse(self, noises: Iterable[np.ndarray], count: int) -> SelectedInverse:
        """By draws, which suit single elements. The `count` columns of the `noises` have covariance C."""

        def parts() -> Iterable[np.ndarray]:
            yield from map(_short, _blocks(self._weak))
            for noise in noises:
                yield self._solve_rest(
                    _short(self._unit * self._down(noise)[self.split :] / np.sqrt(count)), ROUGH
                )

        pairs = ((linked, linked) for linked in map(self._times_links, parts()))
        return SelectedInverse(self, lambda off, diagonal: self._estimate(off, diagonal, pairs))

    def trace_correction(self, rows: slice, width: int) -> np.ndarray:
        """What to add to a `block_trace` of the records' part of C. Its expectation is zero.

        The stored inverse is symmetric, but the records cancel a weak direction's noise on one side only.
        """
        places = self.position[rows].reshape(-1, width) - self.split
        places = places[places[:, 0] >= 0]
        unit, total = self._unit[places], np.zeros((width, width))
        for (left, right), (of_left, of_right) in zip(self._pairs, self._products, strict=True):
            total += np.einsum("lac,lbc->ab", of_right[places] / unit, left[places] * unit)
            total -= np.einsum("lac,lbc->ab", of_left[places] / unit, right[places] * unit)
        return total / 2

    @cached_property
    def _pairs(self) -> list[Pair]:
        """Their products sum to N N inv(I + N): exactly along the weak directions, else by probes."""
        linked = map(_short, _blocks(self._of_weak - self._weak))
        exact = zip(map(self._times_links, linked), map(_short, _blocks(self._weak)), strict=True)
        return [(self._linked / LANES, self._probed), *exact]

    @cached_property
    def _products(self) -> list[Pair]:
        """The pairs times I + N."""
        rights = [self._probed + self._times_links(self._probed), *_blocks(self._of_weak)]
        lefts = (left + self._times_links(left) for left, _ in self._pairs)
        return list(zip(lefts, map(_short, rights), strict=True))

    @property
    def _growth(self) -> float:
        return float(np.square(self._probed).sum() / (np.square(self._linked).sum() + _TINY))

    def _signs(self, rng: np.random.Generator) -> np.ndarray:
        return _short(2 * rng.integers(0, 2, (len(self._unit), LANES), np.int8) - 1)

    def _solved_signs(self, weak: np.ndarray) -> np.ndarray:
        """Mostly weak directions. They must owe nothing to the probes, or those would be biased."""
        signs = self._signs(self._search)
        return self._solve_rest(signs, ROUGH) if weak.size else self._solve_tail(signs, ROUGH, weak)

    def _set_weak(self, x: np.ndarray) -> None:
        """The weakest directions V among those of x, with V' (I + N) V = I; and (I + N) V."""
        x = x.astype(np.float32).astype(float)
        of_x = x + np.hstack([self._times_links(_short(part))[:, : part.shape[1]] for part in _blocks(x)])
        scale = (column_dots(x, of_x) + _TINY) ** -0.5
        sizes, axes = np.linalg.eigh(inner(x, of_x) * np.outer(scale, scale))
        mix = scale[:, None] * axes[:, sizes > _INDEPENDENT] / np.sqrt(sizes[sizes > _INDEPENDENT])
        lengths, axes = np.linalg.eigh(mix.T @ inner(x, x) @ mix)
        mix = mix @ axes[:, ::-1][:, : np.clip(np.count_nonzero(lengths > 1 / _WEAK), 1, _MOST_WEAK)]
        self._weak: np.ndarray = x @ mix
        self._of_weak = of_x @ mix

    def _estimate(self, off: np.ndarray, diagonal: np.ndarray, pairs: Iterable[Pair]) -> np.ndarray:
        """The inverse is I - N + N N inv(I + N), and only the last term is the sum of the pairs' products."""
        own, squares = off[self._first :], np.ones(len(self._unit))
        own[:] = -self._links
        for left, right in pairs:
            _add_products(*self._pattern, left.reshape(-1, WIDTH), right.reshape(-1, WIDTH), own)
            squares += np.einsum("ic,ic->i", left, right)
        _scale(*self._pattern, self._unit[:, 0], own)
        diagonal[self.split :] *= squares
        return self.tail

    def _times_links(self, x: np.ndarray) -> np.ndarray:
        """N x, for one column in double precision or for LANES in single."""
        if x.shape[1] == 1:
            y = np.zeros(x.shape)
            _add_linked_column(*self._pattern, self._links, x[:, 0], y[:, 0])
        else:
            y = aligned(*x.shape)
            _add_linked(*self._pattern, self._short_links, x.reshape(-1, WIDTH), y.reshape(-1, WIDTH))
        return y

    def _solve_rest(self, b: np.ndarray, tolerance: float, start: np.ndarray | None = None) -> np.ndarray:
        """The solution less its part along the weak directions."""
        if start is not None:
            start = _short(start - self._weak @ (self._of_weak.T @ start))
        return self._solve_tail(_short(b - self._of_weak @ (self._weak.T @ b)), tolerance, self._weak, start)

    def _solve_tail(
        self, b: np.ndarray, tolerance: float, weak: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Conjugate gradients on each column, preconditioned by I + weak weak'."""
        x = np.zeros_like(b) if start is None else start
        r = b.copy() if start is None else b - start - self._times_links(start)
        direction, weak = _short(0 * b) if b.shape[1] > 1 else 0 * b, weak.astype(b.dtype, copy=False)
        enough, size = tolerance**2 * column_dots(b, b), np.ones(b.shape[1], b.dtype)
        for _ in range(_MAX_ITERATIONS):
            if ((left := column_dots(r, r)) <= enough).all():
                return x
            along = weak.T @ r
            before, size = size, left + column_dots(along, along)
            direction *= size / np.maximum(before, _TINY)
            direction += r
            direction += weak @ along
            change = self._times_links(direction)
            change += direction
            _step(size / np.maximum(column_dots(direction, change), _TINY), direction, change, x, r)
        raise ConvergenceError(f"the equations did not converge in {_MAX_ITERATIONS} iterations")


def _blocks(x: np.ndarray) -> list[np.ndarray]:
    """Views of up to LANES columns each."""
    return np.split(x, range(LANES, x.shape[1], LANES), axis=1)


def _short(x: np.ndarray) -> np.ndarray:
    """In single precision, with each row padded to LANES."""
    short = aligned(len(x), LANES)
    short[:, : x.shape[1]] = x
    return short


@fast_kernel
def _step(step: np.ndarray, direction: np.ndarray, change: np.ndarray, x: np.ndarray, r: np.ndarray) -> None:
    for i in range(len(x)):
        for c in range(len(step)):
            x[i, c] += step[c] * direction[i, c]
            r[i, c] -= step[c] * change[i, c]


@kernel
def _scale(starts: np.ndarray, rows: np.ndarray, unit: np.ndarray, values: np.ndarray) -> None:
    for j in range(len(unit)):
        for q in range(starts[j], starts[j + 1]):
            values[q] *= unit[j] * unit[rows[q]]


@kernel
def _add_linked(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    for j in range(len(starts) - 1):
        own_low, own_high, low, high = load(x, 2 * j), load(x, 2 * j + 1), load(y, 2 * j), load(y, 2 * j + 1)
        for q in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            i, value = 2 * np.int64(rows[q]), fill(values[q])
            low, high = low + value * load(x, i), high + value * load(x, i + 1)
            store(y, i, load(y, i) + value * own_low)
            store(y, i + 1, load(y, i + 1) + value * own_high)
        store(y, 2 * j, low)
        store(y, 2 * j + 1, high)


@fast_kernel
def _add_linked_column(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    for j in range(len(x)):
        own, total = x[j], 0.0
        for q in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total += values[q] * x[rows[q]]
            y[rows[q]] += values[q] * own
        y[j] += total


@fast_kernel
def _add_products(
    starts: np.ndarray, rows: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """The symmetric part of left @ right', within the pattern."""
    sums = np.empty((1, WIDTH), np.float32)
    for j in range(len(starts) - 1):
        a, b, c, d = load(left, 2 * j), load(left, 2 * j + 1), load(right, 2 * j), load(right, 2 * j + 1)
        for q in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            i, total = 2 * np.int64(rows[q]), np.float32(0)
            store(
                sums,
                0,
                a * load(right, i) + b * load(right, i + 1) + c * load(left, i) + d * load(left, i + 1),
            )
            for lane in range(WIDTH):
                total += sums[0, lane]
            out[q] += total / 2
