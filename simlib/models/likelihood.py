"""Records as Gaussian sites: fixed for a linear trait, updated by expectation propagation for a category."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import log_ndtr, ndtri

from simlib.models.design import Design, incidence
from simlib.models.parameters import Values

ALIKE_PRIOR_SD = 2.0  # in residual SD, for a fixed level whose records all lie in one extreme category
_MIN_PRECISION = 1e-10


class Sites(NamedTuple):
    """Each categorical record as an observation `value` of its expected liability, with a precision."""

    precision: np.ndarray
    value: np.ndarray


class Observations(NamedTuple):
    """Gaussian pseudo-records, with one row per record and trait.

    `blocks` holds each record's precision matrix T. T = root @ root', `dual` is the inverse of root'
    where a trait is recorded, and `whitened` is root' times the pseudo-records.
    """

    blocks: np.ndarray
    precision: sp.csr_array
    root: sp.csr_array
    dual: sp.csr_array
    whitened: np.ndarray


class Likelihood:
    """The records of one or two traits.

    With two, a record is split into the `other` (linear) trait alone, and the `main` trait given it.
    After the records come `alike`: one prior pseudo-record for each fixed level that needs one.
    """

    def __init__(self, design: Design, categorical: int | None) -> None:
        self.design, self.is_categorical = design, categorical is not None
        self.main = categorical or 0
        self.other = 1 - self.main if design.traits == 2 else None
        self.recorded = np.flatnonzero(~np.isnan(design.y[:, self.main]))
        self.y = design.y[self.recorded, self.main]
        self.y_other = np.full(len(design.y), np.nan) if self.other is None else design.y[:, self.other]
        self.paired = ~np.isnan(self.y_other[self.recorded])
        self.categories, self.category = np.empty(0), np.zeros(len(self.y), int)
        self.alike = sp.csr_array((0, len(design.fixed.labels)))
        self.alike_levels: list[str] = []
        if self.is_categorical:
            self.categories, self.category = np.unique(self.y, return_inverse=True)
            self.alike, self.alike_levels = self._alike_levels()

    def first_sites(self, values: Values) -> Sites:
        """Sites for records that are known only through the overall incidence."""
        if not self.is_categorical:
            return Sites(np.empty(0), np.empty(0))
        variance = values.covariances[:-1, self.main, self.main].sum()
        mean = self._typical() * np.sqrt(variance + values.covariances[-1, self.main, self.main])
        return self._match(values, np.full(len(self.y), mean), np.full(len(self.y), variance))[0]

    def observations(self, values: Values, sites: Sites) -> Observations:
        """The Gaussian model that stands for the records."""
        design, main, other, rows = self.design, self.main, self.other, self.recorded
        n, t = len(design.y) + self.alike.shape[0], design.traits
        root, dual, whitened = np.zeros((n, t, t)), np.zeros((n, t, t)), np.zeros((n, t))
        residual = values.covariances[-1]
        slope, variance = self._given_other(residual)
        precision, value = sites if self.is_categorical else (design.weights[rows] / variance, self.y)
        root[rows, main, main] = np.sqrt(precision)
        whitened[rows, main] = np.sqrt(precision) * (value - slope * np.nan_to_num(self.y_other[rows]))
        if self.alike_levels:
            root[len(design.y) :, main, main] = 1 / (ALIKE_PRIOR_SD * np.sqrt(residual[main, main]))
            whitened[len(design.y) :, main] = self._typical() / ALIKE_PRIOR_SD
        if other is not None:
            known = np.flatnonzero(~np.isnan(self.y_other))
            root[known, other, other] = np.sqrt(design.weights[known] / residual[other, other])
            whitened[known, other] = root[known, other, other] * self.y_other[known]
            root[rows, other, main] = -slope * root[rows, main, main]
        for a in range(t):
            np.divide(1, root[:, a, a], out=dual[:, a, a], where=root[:, a, a] > 0)
        if other is not None:
            dual[rows, main, other] = slope * dual[rows, other, other]
        blocks = np.einsum("iac,ibc->iab", root, root)
        weight, half, inverse_half = map(_block_diagonal, (blocks, root, dual))
        return Observations(blocks, weight, half, inverse_half, whitened.ravel())

    def update(
        self, values: Values, sites: Sites, mean: np.ndarray, covariance: np.ndarray
    ) -> tuple[Sites, np.ndarray]:
        """One parallel EP update from each record's marginal. Also gives the thresholds' score."""
        if not self.is_categorical:
            return sites, np.zeros(1)
        return self._match(values, *self._cavities(values, sites, mean, covariance))

    def skewness(self, values: Values, sites: Sites, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Of each categorical record's expected liability, under its cavity and its true likelihood."""
        centre, variance = self._cavities(values, sites, mean, covariance)
        sd, (first, second, third), _ = self._tilted(values, centre, variance)
        spread = variance * (1 + variance * (second - first**2) / sd**2)
        return (variance / sd) ** 3 * (third - 3 * first * second + 2 * first**3) / spread**1.5

    def liabilities(self, values: Values, eta: np.ndarray) -> np.ndarray:
        """The main trait's expected value given the other's, for (records, traits, columns)."""
        change = eta[self.recorded, self.main]
        if self.other is not None:
            change -= self._given_other(values.covariances[-1])[0][:, None] * eta[self.recorded, self.other]
        return change

    def _cavities(
        self, values: Values, sites: Sites, mean: np.ndarray, covariance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance of each record's expected liability, without the record itself."""
        slope, _ = self._given_other(values.covariances[-1])
        centre = self.liabilities(values, mean[:, :, None])[:, 0] + slope * np.nan_to_num(
            self.y_other[self.recorded]
        )
        across = self.liabilities(values, covariance)
        variance = across[:, self.main] - (0 if self.other is None else slope * across[:, self.other])
        cavity = variance / np.maximum(1 - sites.precision * variance, 1e-6)
        return centre - cavity * sites.precision * (sites.value - centre), cavity

    def _given_other(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each record's regression on the other trait's residual, and the variance that is left."""
        if self.other is None:
            return np.zeros(len(self.y)), np.full(len(self.y), residual[0, 0])
        slope = self.paired * (residual[0, 1] / residual[self.other, self.other])
        return slope, residual[self.main, self.main] - slope * residual[0, 1]

    def _tilted(
        self, values: Values, mean: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """For each cavity, the liability's SD and the first three derivatives of the record's probability in
        the standardised mean, over that probability; and the thresholds' score.
        """
        sd = np.sqrt(variance + self._given_other(values.covariances[-1])[1])
        edges = np.concatenate([[-np.inf], values.thresholds, [np.inf]])
        low, high = (edges[self.category] - mean) / sd, (edges[self.category + 1] - mean) / sd
        at_low, at_high = _edge_densities(low, high)
        low, high = np.where(np.isinf(low), 0, low), np.where(np.isinf(high), 0, high)
        derivatives = [
            at_low - at_high,
            low * at_low - high * at_high,
            (low**2 - 1) * at_low - (high**2 - 1) * at_high,
        ]
        pull = np.bincount(self.category + 1, at_high / sd, len(edges))
        pull -= np.bincount(self.category, at_low / sd, len(edges))
        return sd, derivatives, pull[1:-1]

    def _match(self, values: Values, mean: np.ndarray, variance: np.ndarray) -> tuple[Sites, np.ndarray]:
        """The sites that give these cavities the mean and variance which the true likelihood gives them."""
        sd, (first, second, _), threshold_score = self._tilted(values, mean, variance)
        curvature = np.clip(first**2 - second, _MIN_PRECISION, 1) / sd**2
        return Sites(curvature / (1 - variance * curvature), mean + first / sd / curvature), threshold_score

    def _typical(self) -> float:
        """The standardised liability that gives the overall share above the lowest category."""
        return float(ndtri(np.mean(self.category > 0)))

    def _alike_levels(self) -> tuple[sp.csr_array, list[str]]:
        """The mean row of X, and the name, of each level that a flat prior would send to infinity."""
        x, labels = self.design.fixed.matrix[self.recorded], self.design.fixed.labels
        classes = np.flatnonzero(labels["is_class"])
        members = [x[:, classes]]
        names = [f"{effect} {level}" for effect, level in labels.iloc[classes, :2].to_numpy()]
        for column in np.flatnonzero(~labels["is_class"]):  # a covariate with two values is a class
            found, codes = np.unique(x[:, [column]].toarray().ravel(), return_inverse=True)
            if len(found) == 2:
                members.append(incidence(codes, 2))
                names += [f"{labels['effect'][column]} {labels['level'][column]}{value:g}" for value in found]
        member = sp.hstack(members, format="csc")
        size, total = member.sum(axis=0), self.category @ member
        alike = np.flatnonzero((size > 0) & ((total == 0) | (total == size * self.category.max())))
        return sp.csr_array(sp.diags_array(1 / size[alike]) @ member[:, alike].T @ x), [
            names[k] for k in alike
        ]


def _edge_densities(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal density at each end of an interval, over the interval's probability."""
    mirrored = low + high > 0  # work in the lower tail, where the logs are accurate
    near, far = np.where(mirrored, -low, high), np.where(mirrored, -high, low)
    log_mass = log_ndtr(near)
    bounded = np.flatnonzero(np.isfinite(far))
    log_mass[bounded] += np.log(-np.expm1(log_ndtr(far[bounded]) - log_mass[bounded]))
    log_mass += 0.5 * np.log(2 * np.pi)
    return np.exp(-0.5 * low**2 - log_mass), np.exp(-0.5 * high**2 - log_mass)


def _block_diagonal(blocks: np.ndarray) -> sp.csr_array:
    n, t, _ = blocks.shape
    columns = np.arange(n * t).reshape(n, 1, t).repeat(t, axis=1)
    return sp.csr_array((blocks.ravel(), columns.ravel(), np.arange(0, n * t * t + 1, t)), (n * t, n * t))
