"""Inbreeding from one column of A per sire, over his own and his mates' ancestors (Sargolzaei et al. 2005).

Sires of one depth have many ancestors in common, so a batch of them shares each search of the pedigree.
"""

import numpy as np

from simlib.jit import kernel
from simlib.numerics.simd import add_row

_BATCH = 16


def inbreeding(
    sire: np.ndarray, dam: np.ndarray, dam_share: float, depth: np.ndarray, gamma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """F, and the variances of the Mendelian terms. Parents are earlier rows, or negative if unknown.

    The first rows are metafounders with the relationships `gamma`, which may be empty. A metafounder's
    F is its diagonal less 1, and it has no Mendelian term.
    """
    parents = np.column_stack([sire, dam]).astype(np.int64).clip(-1)
    shares = np.array([0.5, dam_share])
    mated = np.flatnonzero((parents >= 0).all(axis=1))
    offspring = mated[np.lexsort((sire[mated], depth[sire[mated]]))]
    sires = parents[offspring, 0]
    family = np.cumsum(np.diff(sires, prepend=-1) != 0) - 1
    batch = family // _BATCH + depth[sires] * len(sires)
    edges = np.append(np.flatnonzero(np.diff(batch, prepend=-1)), len(sires))
    f = np.zeros(len(sire) + 1)
    f[-1] = -1  # for an unknown parent, who explains no variance
    f[: len(gamma)] = np.diag(gamma) - 1
    _fill(parents, shares, gamma, offspring, family % _BATCH, edges, np.empty((len(sire), _BATCH)), f)
    mendelian = 1 - (shares**2 * (1 + f[parents])).sum(axis=1)
    mendelian[: len(gamma)] = 0
    return f[:-1], mendelian


@kernel
def _fill(
    parents: np.ndarray,
    shares: np.ndarray,
    gamma: np.ndarray,
    offspring: np.ndarray,
    lanes: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    f: np.ndarray,
) -> None:
    """`columns` has a row for each listed ancestor, and each offspring's sire has one of its `lanes`."""
    place, order, stack = np.full(len(f), -1), np.empty(len(f), np.int64), np.empty(len(f), np.int64)
    from_metafounders = np.empty((len(gamma), _BATCH))
    for batch in range(len(edges) - 1):
        members = range(edges[batch], edges[batch + 1])
        young = offspring[edges[batch] : edges[batch + 1]]
        own = _list_ancestors(parents, parents[young, 0], place, order, np.int64(0), stack)
        listed = _list_ancestors(parents, parents[young, 1], place, order, own, stack)
        columns[:listed] = 0
        for k in members:
            columns[place[parents[offspring[k], 0]], lanes[k]] = 1
        from_metafounders[:] = 0
        for row in range(own - 1, -1, -1):
            mendelian = 1.0
            if order[row] < len(gamma):
                mendelian = 0.0
                for other in range(len(gamma)):
                    add_row(from_metafounders, other, gamma[other, order[row]], columns, row)
            for side in range(2):
                parent = parents[order[row], side]
                if parent >= 0:
                    add_row(columns, place[parent], shares[side], columns, row)
                    mendelian -= shares[side] ** 2 * (1 + f[parent])
            for lane in range(_BATCH):
                columns[row, lane] *= mendelian
        for row in range(listed):
            if order[row] < len(gamma):
                add_row(columns, row, 1.0, from_metafounders, order[row])
            for side in range(2):
                parent = parents[order[row], side]
                if parent >= 0:
                    add_row(columns, row, shares[side], columns, place[parent])
        for k in members:
            f[offspring[k]] = shares[1] * columns[place[parents[offspring[k], 1]], lanes[k]]
        for row in range(listed):
            place[order[row]] = -1


@kernel
def _list_ancestors(
    parents: np.ndarray,
    animals: np.ndarray,
    place: np.ndarray,
    order: np.ndarray,
    listed: np.int64,
    stack: np.ndarray,
) -> np.int64:
    """Add these animals and their unlisted ancestors to `order`, parents first. Returns its new length."""
    for animal in animals:
        stack[0] = animal
        height = 1 if place[animal] < 0 else 0
        while height:
            sire, dam = parents[stack[height - 1], 0], parents[stack[height - 1], 1]
            parent = sire if sire >= 0 and place[sire] < 0 else dam
            if parent >= 0 and place[parent] < 0:
                stack[height] = parent
                height += 1
            else:
                height -= 1
                place[stack[height]], order[listed] = listed, stack[height]
                listed += 1
    return listed
