"""A fill-reducing order that stops where dense algebra becomes the faster way."""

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


class Elimination(NamedTuple):
    """The order of the equations, and the factor's pattern below the diagonal for all but the tail."""

    order: np.ndarray
    starts: np.ndarray
    rows: np.ndarray

    @property
    def dense(self) -> int:
        """Equations in the tail."""
        return len(self.order) - len(self.starts) + 1


def eliminate(
    graph: sp.sparray,
    last: np.ndarray | None = None,
    widths: np.ndarray | None = None,
    first: np.ndarray | None = None,
) -> Elimination:
    """Multiple minimum degree on a symmetric pattern.

    Nodes marked `last` go to the dense tail, and those listed in `first` are tried before the rest.
    Each node stands for as many consecutive equations as `widths` says, or for one.
    """
    n = graph.shape[0]
    graph = sp.csr_array(sp.csr_array(graph).astype(bool) + sp.eye_array(n, dtype=bool))
    free = np.ones(n, bool) if last is None else ~last
    left, taken, lengths, neighbours = np.arange(n), [], [], []
    while free[left].any():
        degree = np.where(free[left], np.diff(graph.indptr), n + _ALWAYS_SPARSE + 1)
        low = max(_DEGREE_SLACK * degree.min() + 2, np.quantile(degree[free[left]], _LEAST_SHARE))
        limit = min(low, max(_DENSE_SHARE * len(left), _ALWAYS_SPARSE))
        candidates = np.flatnonzero(degree <= limit)
        if first is not None and len(left) == n and (degree[first] <= _FIRST_DEGREE).any():
            candidates = first[degree[first] <= _FIRST_DEGREE]
        candidates = candidates[np.argsort(degree[candidates], kind="stable")]
        chosen = _independent(graph.indptr, graph.indices, candidates)
        gain = chosen.sum() * len(left) ** 2  # dense operations that this round saves
        if not chosen.any() or (graph.nnz > _LARGE_GRAPH and gain < _ROUND_COST * graph.nnz):
            break
        links = graph[chosen][:, ~chosen]
        taken.append(left[chosen])
        left = left[~chosen]
        lengths.append(np.diff(links.indptr))
        neighbours.append(left[links.indices])
        graph = sp.csr_array(graph[~chosen][:, ~chosen] + links.T.tocsr() @ links)
    order = np.concatenate([*taken, left])
    starts = np.cumsum(np.concatenate([[0], *lengths]))
    rows = np.argsort(order)[np.concatenate([np.empty(0, int), *neighbours])]
    pattern = sp.csr_array((np.ones(len(rows), bool), rows, starts), (len(starts) - 1, n))
    if widths is not None and (widths > 1).any():
        order, pattern = _by_equation(order, pattern, widths)
    pattern.sort_indices()
    return Elimination(order, pattern.indptr.astype(np.int64), pattern.indices.astype(np.int32))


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
