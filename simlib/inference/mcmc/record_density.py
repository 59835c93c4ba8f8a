"""The exact log likelihood of the records and its gradient, for many chains at once."""

from typing import NamedTuple

import numpy as np

from simlib.models.likelihood import Likelihood
from simlib.models.parameters import Values
from simlib.models.spec import RESIDUAL
from simlib.numerics import blocks, normal_boxes
from simlib.numerics.product import scale_rows


class Density(NamedTuple):
    """For each chain: the log likelihood, and its gradient in the expected values, parameters and nodes."""

    value: np.ndarray
    eta: np.ndarray
    values: Values
    nodes: np.ndarray


def node_count(likelihood: Likelihood) -> int:
    """A record has one further unknown for each of its liabilities but the last."""
    return sum(len(pattern.rows) * max(len(pattern.categorical) - 1, 0) for pattern in likelihood.patterns)


def record_density(likelihood: Likelihood, eta: np.ndarray, values: Values, nodes: np.ndarray) -> Density:
    """`eta` is records by traits by chains, `nodes` is by chains too, and the values have one for each."""
    residual, (_, traits, chains), used = values.covariances[RESIDUAL], eta.shape, 0
    gradient = Values({RESIDUAL: np.zeros(residual.shape)}, np.zeros(values.edges.shape))
    out = Density(np.zeros(chains), np.zeros(eta.shape), gradient, np.empty(nodes.shape))
    for pattern in likelihood.patterns:
        linear, categorical, count = pattern.linear, pattern.categorical, len(pattern.rows)
        in_linear, in_categorical = (_cells(pattern.rows, own) for own in (linear, categorical))
        precision, regression, left = pattern.given_linear(residual)
        to_linear = np.eye(traits)[linear]
        if len(linear):
            deviation = pattern.y[..., None] - eta[in_linear]
            slope = scale_rows(np.moveaxis(precision, 0, -1), deviation)
            slope *= likelihood.design.weights[pattern.rows, None, None]
            squares = np.einsum("iac,ibc->cab", slope, deviation)
            out.value[:] += (
                count * blocks.log_determinant(precision) - np.trace(squares, axis1=1, axis2=2)
            ) / 2
            gradient.covariances[RESIDUAL] += (
                to_linear.T @ (squares @ precision - count * precision) @ to_linear / 2
            )
            out.eta[in_linear] = slope
        if len(categorical):
            mean, root = eta[in_categorical], blocks.cholesky(left)
            if len(linear):
                mean = mean + scale_rows(np.moveaxis(regression, 0, -1), deviation)
            own = slice(used, used := used + count * (len(categorical) - 1))
            found, in_nodes = normal_boxes.at_nodes(
                pattern.category,
                mean,
                root,
                values.edges[:, categorical],
                nodes[own].reshape(count, -1, chains),
            )
            out.value[:] += found.value
            out.eta[in_categorical], out.nodes[own] = found.mean, in_nodes.reshape(-1, chains)
            gradient.edges[:, categorical] += found.edges
            mapping = np.eye(traits)[categorical] - regression @ to_linear
            gradient.covariances[RESIDUAL] += mapping.mT @ blocks.slope_in_matrix(root, found.root) @ mapping
            if len(linear):
                out.eta[in_linear] -= scale_rows(regression.T, found.mean)
                in_regression = np.einsum("iac,ibc->cab", found.mean, deviation)
                gradient.covariances[RESIDUAL] += mapping.mT @ in_regression @ precision @ to_linear
    return out


def _cells(rows: np.ndarray, traits: np.ndarray) -> tuple:
    """An index of these rows and traits: slices where they are unbroken, since those copy nothing."""
    if len(traits) and traits[-1] - traits[0] == len(traits) - 1:
        unbroken = rows[-1] - rows[0] == len(rows) - 1
        return slice(rows[0], rows[-1] + 1) if unbroken else rows, slice(traits[0], traits[-1] + 1)
    return np.ix_(rows, traits)
