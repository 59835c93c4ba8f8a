"""The probability that correlated liabilities fall in their categories, and its gradient.

The liabilities are taken one at a time, each given a value of those before it (Genz 1992; equation 5 of
docs/derivations.md). Standard normal `nodes` choose those values. Quadrature over the nodes gives the
probability itself; a sampler treats them as unknowns, which is exact.

`edges` holds each liability's limits: category k lies between its entries k and k + 1.
"""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_ndtr

from simlib.jit import fast_kernel, kernel

# log Phi is tabled with its first three Taylor coefficients; between the knots the error is below 1e-11.
_LOW, _HIGH, _PER_UNIT = -40.0, 9.0, 64
_LOG_HALF, _LOG_ROOT_TWO_PI = math.log(0.5), 0.5 * math.log(2 * math.pi)
# Quadrature nodes along each axis, by the number of liabilities. The work grows as their power.
_NODES = {1: 1, 2: 12, 3: 8, 4: 6, 5: 5, 6: 4, 7: 3, 8: 3}


class Slopes(NamedTuple):
    """Log probabilities, and their gradients in the means, the covariance's lower root and the edges."""

    value: np.ndarray
    mean: np.ndarray
    root: np.ndarray
    edges: np.ndarray


def _probit_table() -> np.ndarray:
    z = np.arange(_LOW * _PER_UNIT, _HIGH * _PER_UNIT + 1) / _PER_UNIT
    mills = np.exp(-0.5 * z * z - log_ndtr(z)) / np.sqrt(2 * np.pi)
    second = -mills * (z + mills)
    return np.column_stack([log_ndtr(z), mills, second / 2, -(second * (z + 2 * mills) + mills) / 6])


_TABLE = _probit_table()


def integrated(category: np.ndarray, mean: np.ndarray, root: np.ndarray, edges: np.ndarray) -> Slopes:
    """By quadrature. Each record has its own mean and root; the slope in the edges is their sum."""
    out = Slopes(np.empty(len(mean)), np.zeros(mean.shape), np.zeros(root.shape), np.zeros(edges.shape))
    category, mean, root, edges = map(np.ascontiguousarray, (category, mean, root, edges))
    _integrate(category, mean, root, edges, *_quadrature(mean.shape[1]), _TABLE, *out)
    return out


def at_nodes(
    category: np.ndarray, mean: np.ndarray, root: np.ndarray, edges: np.ndarray, nodes: np.ndarray
) -> tuple[Slopes, np.ndarray]:
    """At each record's own nodes, for many chains; also gives the slope in the nodes.

    `mean` and `nodes` are records by liabilities by chains. The records share `root` and `edges`, whose
    first axis is the chain, so the value and those two slopes are sums over the records.
    """
    out = Slopes(np.zeros(len(root)), np.empty(mean.shape), np.zeros(root.shape), np.zeros(edges.shape))
    category, mean, root, edges = map(np.ascontiguousarray, (category, mean, root, edges))
    in_nodes = np.empty(nodes.shape)
    if mean.shape[1] == 1:
        _single(category, mean, root, edges, _TABLE, *out)
    else:
        _sample(category, mean, root, edges, np.ascontiguousarray(nodes), _TABLE, *out, in_nodes)
    return out, in_nodes


@cache
def _quadrature(liabilities: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes for all but the last liability, and the logs of their weights."""
    nodes, weights = hermegauss(_NODES[liabilities])
    grid = np.array(list(product(range(len(nodes)), repeat=liabilities - 1)), int)
    return nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=1)


@fast_kernel
def _log_phi(z: float, table: np.ndarray) -> tuple[float, float]:
    """log Phi and its slope. Below the table its last polynomial goes on, and above it Phi is 1."""
    z = min(z, _HIGH)
    knot = np.uint64(((z if z > _LOW else _LOW) - _LOW) * _PER_UNIT + 0.5)
    d = z - (knot / _PER_UNIT + _LOW)
    a, b, c = table[knot, 1], table[knot, 2], table[knot, 3]
    return table[knot, 0] + d * (a + d * (b + d * c)), a + d * (2 * b + 3 * d * c)


@kernel
def _interval(low: float, high: float, table: np.ndarray) -> tuple[float, float, float]:
    """The log probability of a standard normal interval, and the density at each end over it."""
    mirrored = low + high > 0  # work in the lower tail, where the logs are accurate
    log_near, near = _log_phi(-low if mirrored else high, table)
    far = 0.0
    if (-high if mirrored else low) > -np.inf:
        log_far, far = _log_phi(-high if mirrored else low, table)
        left = -math.expm1(log_far - log_near)
        log_near, near, far = log_near + math.log(left), near / left, far * (1 - left) / left
    return (log_near, near, far) if mirrored else (log_near, far, near)


@kernel
def _quantile(end: float, log_more: float, table: np.ndarray) -> float:
    """The z whose Phi is Phi(end) + exp(log_more), by Newton's method. NaN if that is above a half."""
    log_p = log_more if end == -np.inf else np.logaddexp(_log_phi(end, table)[0], log_more)
    if not log_p <= _LOG_HALF + 1e-6:
        return np.nan
    z = -math.sqrt(max(2 * (_LOG_HALF - log_p), 0.0))
    for _ in range(20):
        value, slope = _log_phi(z, table)
        z -= (value - log_p) / slope
        if abs(value - log_p) < 1e-6 * slope:
            break
    return z


@kernel
def _walk(
    limits: np.ndarray, root: np.ndarray, nodes: np.ndarray, table: np.ndarray, work: np.ndarray
) -> float:
    """The log probability along one path, for limits less their means (liabilities by low and high).

    Row a of `work` receives the slopes in liability a's low limit, its high limit and its node, and then
    those in its row of the root. Its last seven columns are scratch.
    """
    count, total = len(limits), 0.0
    low, high, value, by_low, by_high, by_node, pull = range(count + 3, count + 10)
    for a in range(count):
        shift = 0.0
        for b in range(a):
            shift += root[a, b] * work[b, value]
        lo, hi = (limits[a, 0] - shift) / root[a, a], (limits[a, 1] - shift) / root[a, a]
        log_mass, at_low, at_high = _interval(lo, hi, table)
        total += log_mass
        work[a, 0], work[a, 1] = -at_low, at_high
        work[a, low], work[a, high] = lo if lo > -np.inf else 0.0, hi if hi < np.inf else 0.0
        work[a, by_low] = work[a, by_high] = work[a, by_node] = work[a, pull] = 0.0
        if a < count - 1:
            below, above = _log_phi(nodes[a], table)[0], _log_phi(-nodes[a], table)[0]
            e = _quantile(lo, below + log_mass, table)
            if math.isnan(e):
                e = -_quantile(-hi, above + log_mass, table)
            log_ratio = log_mass + 0.5 * e * e + _LOG_ROOT_TWO_PI
            work[a, value] = e
            work[a, by_low] = at_low * math.exp(above + log_ratio)
            work[a, by_high] = at_high * math.exp(below + log_ratio)
            work[a, by_node] = math.exp(log_ratio - 0.5 * nodes[a] ** 2 - _LOG_ROOT_TWO_PI)
    for a in range(count - 1, -1, -1):
        work[a, 0] = (work[a, 0] + work[a, pull] * work[a, by_low]) / root[a, a]
        work[a, 1] = (work[a, 1] + work[a, pull] * work[a, by_high]) / root[a, a]
        work[a, 2] = work[a, pull] * work[a, by_node]
        work[a, 3 + a] = -(work[a, 0] * work[a, low] + work[a, 1] * work[a, high])
        for b in range(a):
            work[a, 3 + b] = -(work[a, 0] + work[a, 1]) * work[b, value]
            work[b, pull] -= (work[a, 0] + work[a, 1]) * root[a, b]
    return total


@kernel
def _integrate(
    category: np.ndarray,
    mean: np.ndarray,
    root: np.ndarray,
    edges: np.ndarray,
    nodes: np.ndarray,
    log_weights: np.ndarray,
    table: np.ndarray,
    value: np.ndarray,
    in_mean: np.ndarray,
    in_root: np.ndarray,
    in_edges: np.ndarray,
) -> None:
    count = mean.shape[1]
    limits, work, logs = np.empty((count, 2)), np.empty((len(nodes), count, count + 10)), np.empty(len(nodes))
    for i in range(len(mean)):
        for a in range(count):
            for side in range(2):
                limits[a, side] = edges[a, category[i, a] + side] - mean[i, a]
        largest, total = -np.inf, 0.0
        for q in range(len(nodes)):
            logs[q] = log_weights[q] + _walk(limits, root[i], nodes[q], table, work[q])
            largest = max(largest, logs[q])
        for q in range(len(nodes)):
            logs[q] = math.exp(logs[q] - largest)
            total += logs[q]
        value[i] = largest + math.log(total)
        for q in range(len(nodes)):
            for a in range(count):
                for side in range(2):
                    in_edges[a, category[i, a] + side] += logs[q] / total * work[q, a, side]
                    in_mean[i, a] -= logs[q] / total * work[q, a, side]
                for b in range(a + 1):
                    in_root[i, a, b] += logs[q] / total * work[q, a, 3 + b]


@kernel
def _sample(
    category: np.ndarray,
    mean: np.ndarray,
    root: np.ndarray,
    edges: np.ndarray,
    nodes: np.ndarray,
    table: np.ndarray,
    value: np.ndarray,
    in_mean: np.ndarray,
    in_root: np.ndarray,
    in_edges: np.ndarray,
    in_nodes: np.ndarray,
) -> None:
    count = mean.shape[1]
    limits, own, work = np.empty((count, 2)), np.empty(count - 1), np.empty((count, count + 10))
    for i in range(len(mean)):
        for c in range(mean.shape[2]):
            for a in range(count):
                for side in range(2):
                    limits[a, side] = edges[c, a, category[i, a] + side] - mean[i, a, c]
            for a in range(count - 1):
                own[a] = nodes[i, a, c]
            value[c] += _walk(limits, root[c], own, table, work)
            for a in range(count):
                in_mean[i, a, c] = -(work[a, 0] + work[a, 1])
                for side in range(2):
                    in_edges[c, a, category[i, a] + side] += work[a, side]
                for b in range(a + 1):
                    in_root[c, a, b] += work[a, 3 + b]
            for a in range(count - 1):
                in_nodes[i, a, c] = work[a, 2]


@kernel
def _single(
    category: np.ndarray,
    mean: np.ndarray,
    root: np.ndarray,
    edges: np.ndarray,
    table: np.ndarray,
    value: np.ndarray,
    in_mean: np.ndarray,
    in_root: np.ndarray,
    in_edges: np.ndarray,
) -> None:
    """`_sample` for one liability, where a sampler spends much of its time and no walk is needed."""
    precision = 1 / root[:, 0, 0]
    for i in range(len(mean)):
        k = category[i, 0]
        if edges[0, 0, k] == -np.inf or edges[0, 0, k + 1] == np.inf:
            sign, edge = (-1.0, 1) if k == 0 else (1.0, k)
            for c in range(mean.shape[2]):
                z = sign * (mean[i, 0, c] - edges[c, 0, edge]) * precision[c]
                log_mass, mills = _log_phi(z, table)
                value[c] += log_mass
                in_root[c, 0, 0] -= mills * z * precision[c]
                in_mean[i, 0, c] = pull = sign * mills * precision[c]
                in_edges[c, 0, edge] -= pull
            continue
        for c in range(mean.shape[2]):
            low = (edges[c, 0, k] - mean[i, 0, c]) * precision[c]
            high = (edges[c, 0, k + 1] - mean[i, 0, c]) * precision[c]
            log_mass, at_low, at_high = _interval(low, high, table)
            value[c] += log_mass
            in_root[c, 0, 0] += (at_low * low - at_high * high) * precision[c]
            in_mean[i, 0, c] = (at_low - at_high) * precision[c]
            in_edges[c, 0, k] -= at_low * precision[c]
            in_edges[c, 0, k + 1] += at_high * precision[c]
