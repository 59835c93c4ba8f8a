"""Coverage and width of the variances' intervals, and the size of the likelihood-ratio test.

The animals are families of ten full sibs, for which the exact likelihood is at hand: in closed form for
linear traits, and by quadrature over the family's effect for a yes/no trait.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import minimize
from scipy.special import log_ndtr, logsumexp, ndtri

from benchmarks.calibrations.cells import Part, stream
from simlib.dataset import Dataset
from simlib.genetics.pedigree import Pedigree
from simlib.models.engine import fit_dataset
from simlib.models.spec import Model, Trait

SIBS, INCIDENCE, FALL = 10, 0.2, ndtri(0.975) ** 2 / 2
ONE_SIDED = ndtri(0.95) ** 2  # the 5% point of twice the log likelihood ratio, for a variance on its bound


class Design(NamedTuple):
    kind: str
    records: int
    h2: float
    correlation: float | None = None


def families(y: np.ndarray) -> Dataset:
    """From families by sibs by traits."""
    count, family = len(y), np.repeat(np.arange(len(y)), SIBS)
    ids, unknown = np.arange(count * (2 + SIBS)).astype(str).astype(object), np.full(2 * count, -1)
    records = pd.DataFrame(y.reshape(count * SIBS, -1)).add_prefix("y").assign(id=ids[2 * count :])
    return Dataset(records, Pedigree(ids, np.append(unknown, family), np.append(unknown, count + family)))


def liabilities(design: Design, rng: np.random.Generator) -> np.ndarray:
    r = design.correlation
    genetic = design.h2 * (np.ones((1, 1)) if r is None else np.array([[1, r], [r, 1]]))
    within, zero = (1 - design.h2) * np.eye(len(genetic)) + genetic / 2, np.zeros(len(genetic))
    count = design.records // SIBS
    return rng.multivariate_normal(zero, genetic / 2, (count, 1)) + rng.multivariate_normal(
        zero, within, (count, SIBS)
    )


def restricted_likelihood(y: np.ndarray) -> Callable[[np.ndarray, np.ndarray], float]:
    """As a function of the genetic and the residual covariance, up to a constant."""
    means = y.mean(axis=1)
    inside, between = (
        (y - means[:, None]).reshape(-1, y.shape[2]),
        np.sqrt(SIBS) * (means - means.mean(axis=0)),
    )
    strata = [
        (inside.T @ inside, len(y) * (SIBS - 1), 0.5),
        (between.T @ between, len(y) - 1, (1 + SIBS) / 2),
    ]

    def value(genetic: np.ndarray, residual: np.ndarray) -> float:
        matrices = [(squares, df, residual + share * genetic) for squares, df, share in strata]
        return (
            -sum(df * np.linalg.slogdet(v)[1] + np.trace(np.linalg.solve(v, s)) for s, df, v in matrices) / 2
        )

    return value


def linear_profile(y: np.ndarray, h2: np.ndarray) -> np.ndarray:
    count, means = len(y), y.mean(axis=1)
    inside, between = 1 - h2 / 2, 1 + h2 * (SIBS - 1) / 2
    squares = ((y - means[:, None]) ** 2).sum() / inside + SIBS * (
        (means - means.mean()) ** 2
    ).sum() / between
    return (
        -(
            (y.size - 1) * np.log(squares)
            + count * (SIBS - 1) * np.log(inside)
            + (count - 1) * np.log(between)
        )
        / 2
    )


def binary_profile(y: np.ndarray, h2: np.ndarray) -> np.ndarray:
    """The mean is integrated out under a flat prior on the liability's standardised scale."""
    counts, cases = (
        np.bincount(y.sum(axis=(1, 2)).astype(int), minlength=SIBS + 1),
        np.arange(SIBS + 1)[:, None, None],
    )
    nodes, weights = hermegauss(40)
    means, out = ndtri(y.mean()) + np.linspace(-4, 4, 41)[:, None] / np.sqrt(len(y)), []
    for share in h2 / 2:
        z = (means + np.sqrt(share) * nodes) / np.sqrt(1 - share)
        by_family = logsumexp(cases * log_ndtr(z) + (SIBS - cases) * log_ndtr(-z), axis=2, b=weights)
        out.append(logsumexp(counts @ by_family))
    return np.array(out)


def width(grid: np.ndarray, profile: np.ndarray) -> float:
    """Of the range in which the profile lies within FALL of its top."""
    fine = np.linspace(grid[0], grid[-1], 20_001)
    return float(np.ptp(fine[np.interp(fine, grid, profile) >= profile.max() - FALL]))


def one_heritability(design: Design, number: int) -> dict:
    y = liabilities(design, stream(design, number))
    y = y if design.kind == "linear" else 1.0 * (y > ndtri(1 - INCIDENCE))
    data, model = families(y), Model("id", (Trait("y0", design.kind),))
    fit, grid = fit_dataset(data, model), np.linspace(0, 1, 151) ** 2
    h2 = fit.variances.set_index("component").loc["heritability"]
    exact = (linear_profile if design.kind == "linear" else binary_profile)(y, grid)
    row = {
        "covered": h2["lower"] <= design.h2 <= h2["upper"],
        "width": h2["upper"] - h2["lower"],
        "exact": width(grid, exact),
    }
    if design.h2 == 0:
        residual = {"residual": (y.var(ddof=1),)} if design.kind == "linear" else {}
        null = fit_dataset(data, replace(model, variances={"genetic": (1e-9,), **residual}))
        row["rejected"] = (
            2 * (fit.statistics["log_likelihood"] - null.statistics["log_likelihood"]) > ONE_SIDED
        )
    return row


def one_correlation(design: Design, number: int) -> dict:
    y = liabilities(design, stream(design, number))
    fit = fit_dataset(families(y), Model("id", (Trait("y0"), Trait("y1"))), sd=False)
    found, likelihood = (
        fit.variances.set_index("component").loc["genetic_correlation"],
        restricted_likelihood(y),
    )

    def deviance(p: np.ndarray, r: float) -> float:
        root = np.array([[p[2], 0], [p[3], p[4]]])
        return -likelihood(
            np.outer(p[:2], p[:2]) * np.array([[1, r], [r, 1]]), root @ root.T + 1e-9 * np.eye(2)
        )

    grid, bounds = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 41)), [(0, None)] * 2 + [(None, None)] * 3
    exact = np.array([-minimize(deviance, [0.5, 0.5, 0.8, 0, 0.8], (r,), bounds=bounds).fun for r in grid])
    covered = found["lower"] <= design.correlation <= found["upper"]
    return {"covered": covered, "width": found["upper"] - found["lower"], "exact": width(grid, exact)}


def judge(_design: Design, rows: pd.DataFrame) -> dict:
    """The test's size may pass 5% by twice its Monte Carlo error."""
    ratio, size = (
        rows["width"].mean() / rows["exact"].mean(),
        rows["rejected"].mean() if "rejected" in rows else np.nan,
    )
    passes = rows["covered"].mean() >= 0.9 and abs(ratio - 1) <= 0.1
    passes &= not size > 0.05 + 2 * np.sqrt(0.05 * 0.95 / len(rows))
    return {
        "covered": rows["covered"].mean(),
        "width ratio": ratio,
        "test size": size,
        "passes": bool(passes),
    }


HERITABILITY = Part(
    {
        f"{kind}, {records} records, h2 {h2}": Design(kind, records, h2)
        for kind in ("linear", "binary")
        for records in (100, 1000, 10_000)
        for h2 in (0, 0.02, 0.2, 0.7)
    },
    one_heritability,
    judge,
    200,
)
CORRELATION = Part(
    {
        f"{records} records, r {r}": Design("linear", records, 0.3, r)
        for records in (200, 600)
        for r in (0, 0.7)
    },
    one_correlation,
    judge,
    200,
)
