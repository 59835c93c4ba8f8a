"""A fill-reducing order that stops where dense algebra becomes the faster way."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from simlib.jit import kernel

# A sparse column costs about its length squared, at some 60 times the price of a dense operation.
_DENSE_SHARE = 0.12
_ALWAYS_SPARSE = 24
_FIRST_DEGREE = 100  # a node that is asked for first still waits if it has more neighbours than this
# A round takes nodes a little above the least degree, since a few large rounds cost less than many small.
_DEGREE_SLACK, _LEAST_SHARE = 1.5, 0.1
# On a large graph, a round costs about this many dense operations for each edge.
_LARGE_GRAPH, _ROUND_COST = 1e6, 150
_HUB_DEGREE = 100


class Uses(NamedTuple):
    """The eliminated columns, by row: which have an element there, and where that element is stored."""

    starts: np.ndarray
    columns: np.ndarray
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class Elimination:
    """The order of the equations, and the pattern below the diagonal of the first columns.

    The first `eliminated` are the factor's. The rest is the tail, which is dense unless its pattern follows.
    """

    order: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    eliminated: int

    @property
    def dense(self) -> int:
        """Equations in a dense tail."""
        return len(self.order) - len(self.starts) + 1

    @property
    def has_sparse_tail(self) -> bool:
        return len(self.starts) - 1 > self.eliminated

    @cached_property
    def position(self) -> np.ndarray:
        """Each equation's place in the order."""
        position = np.empty_like(self.order)
        position[self.order] = np.arange(len(self.order))
        return position

    @cached_property
    def uses(self) -> Uses:
        starts = self.starts[: self.eliminated + 1]
        stored = (np.arange(starts[-1], dtype=np.uint32), self.rows[: starts[-1]], starts)
        by_row = sp.csc_array(stored, (len(self.order), self.eliminated)).tocsr()
        return Uses(by_row.indptr.astype(np.int64), by_row.indices.astype(np.uint32), by_row.data)


class Ordering:
    """Multiple minimum degree on a symmetric pattern, which can be stopped, copied and taken up again.

    Nodes marked `last` go to the tail. Each node stands for as many consecutive equations as `widths` says.
    """

    def __init__(
        self, graph: sp.sparray, last: np.ndarray | None = None, widths: np.ndarray | None = None
    ) -> None:
        n = graph.shape[0]
        self._graph = sp.csr_array(sp.csr_array(graph).astype(bool) + sp.eye_array(n, dtype=bool))
        self._free = np.ones(n, bool) if last is None else ~last
        self._widths = np.ones(n, int) if widths is None else widths
        self._left = np.arange(n)
        self._rounds: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # nodes, degrees, neighbours

    @property
    def left(self) -> int:
        """Equations that are not yet eliminated."""
        return int(self._widths[self._left].sum())

    @property
    def hubs(self) -> int:
        """Equations with so many neighbours left that they will most likely end in the tail."""
        return int(self._widths[self._left[np.diff(self._graph.indptr) > _HUB_DEGREE]].sum())

    def advance(self, most_degree: float = np.inf, first: np.ndarray | None = None) -> "Ordering":
        """Eliminate while that pays, and the degrees stay low. The nodes in `first` go before the rest."""
        while (free := self._free[self._left]).any():
            graph, left = self._graph, len(self._left)
            degree = np.where(free, np.diff(graph.indptr), len(self._free) + _ALWAYS_SPARSE + 1)
            low = max(_DEGREE_SLACK * degree.min() + 2, np.quantile(degree[free], _LEAST_SHARE))
            if low > most_degree:
                break
            candidates = np.flatnonzero(degree <= min(low, max(_DENSE_SHARE * left, _ALWAYS_SPARSE)))
            if first is not None and not self._rounds and (degree[first] <= _FIRST_DEGREE).any():
                candidates = first[degree[first] <= _FIRST_DEGREE]
            candidates = candidates[np.argsort(degree[candidates], kind="stable")]
            chosen = _independent(graph.indptr, graph.indices, candidates)
            gain = chosen.sum() * float(left) ** 2  # dense operations that this round saves
            if not chosen.any() or (graph.nnz > _LARGE_GRAPH and gain < _ROUND_COST * graph.nnz):
                break
            links, taken = graph[chosen][:, ~chosen], self._left[chosen]
            self._left = self._left[~chosen]
            self._rounds = [*self._rounds, (taken, np.diff(links.indptr), self._left[links.indices])]
            self._graph = sp.csr_array(graph[~chosen][:, ~chosen] + links.T.tocsr() @ links)
        return self

    def elimination(self, sparse_tail: bool = False) -> Elimination:
        """As far as it has come."""
        none, rounds, n = np.empty(0, int), self._rounds, len(self._free)
        eliminated = int(self._widths.sum()) - self.left
        order = np.concatenate([*(nodes for nodes, _, _ in rounds), self._left])
        if sparse_tail:
            later = sp.triu(self._graph, 1, format="csr")
            rounds = [*rounds, (self._left, np.diff(later.indptr), self._left[later.indices])]
        starts = np.cumsum(np.concatenate([[0], *(degrees for _, degrees, _ in rounds)]))
        rows = np.argsort(order)[np.concatenate([none, *(neighbours for _, _, neighbours in rounds)])]
        pattern = sp.csr_array((np.ones(len(rows), bool), rows, starts), (len(starts) - 1, n))
        if (self._widths > 1).any():
            order, pattern = _by_equation(order, pattern, self._widths)
        pattern.sort_indices()
        return Elimination(
            order, pattern.indptr.astype(np.int64), pattern.indices.astype(np.uint32), eliminated
        )


def eliminate(graph: sp.sparray, last: np.ndarray | None = None) -> Elimination:
    """The whole `Ordering`, down to a dense tail, whose equations keep the order that they had."""
    return Ordering(graph, last).advance().elimination()


def _by_equation(
    order: np.ndarray, pattern: sp.csr_array, widths: np.ndarray
) -> tuple[np.ndarray, sp.csr_array]:
    """Turn an order and a pattern of nodes into those of their equations."""
    place = np.repeat(np.arange(len(order)), widths[order])
    equations = np.arange(len(place))
    within = equations - np.searchsorted(place, place)
    members = sp.csr_array((np.ones(len(place), bool), (equations, place)))
    sparse = members[place < pattern.shape[0]][:, : pattern.shape[0]]
    linked = sparse @ (pattern + sp.eye_array(*pattern.shape, dtype=bool)) @ members.T
    return (np.cumsum(widths) - widths)[order][place] + within, sp.triu(linked, 1, format="csr")


@kernel
def _independent(starts: np.ndarray, neighbours: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    chosen, blocked = np.zeros(len(starts) - 1, np.bool_), np.zeros(len(starts) - 1, np.bool_)
    for i in candidates:
        if not blocked[i]:
            chosen[i] = True
            for q in range(starts[i], starts[i + 1]):
                blocked[neighbours[q]] = True
    return chosen
