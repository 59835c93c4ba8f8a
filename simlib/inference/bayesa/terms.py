"""BayesA's fixed effects, and its priors, which are scaled to what the fixed effects leave."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from simlib.errors import InputError
from simlib.models.design import Design
from simlib.models.spec import Covariance, Model
from simlib.numerics.factor import Factor

LIABILITY_PRIOR_SD = 5.0  # of a fixed effect; it keeps a level whose records are all alike finite


class FixedBlock:
    """One trait's estimable fixed effects, with covariates standardised.

    Attributes
    ----------
    y
        A linear trait less its least-squares fit, or -1 and 1 for a binary one; 0 where it is missing.
    offset
        That least-squares fit, for every level.
    unit, ones
        The effects that add 1 to every record, and x @ unit.
    variance, weighted_variance
        Of a record, and of a record of weight 1, about the least-squares fit.
    """

    def __init__(self, design: Design, trait: int, binary: bool) -> None:
        self.keep, self.weights = design.estimable[:, trait], design.weights
        seen, y = ~np.isnan(design.y[:, trait]), np.nan_to_num(design.y[:, trait])
        self.covariates = ~design.fixed.labels["is_class"].to_numpy(bool)[self.keep]
        x = design.fixed.matrix[:, self.keep]
        values = x[:, self.covariates].toarray()
        self.centre, self.spread = values[seen].mean(axis=0), values[seen].std(axis=0)
        standardised = sp.csr_array((values - self.centre) / self.spread)
        self.x = sp.hstack([x[:, ~self.covariates], standardised], format="csr")
        self.totals = sp.csr_array(self.x.T * self.weights)
        self.prior = LIABILITY_PRIOR_SD**-2 if binary else 0.0
        self.factor = Factor(self.totals @ self.x + self.prior * sp.eye_array(self.x.shape[1]))

        observed = self.totals[:, seen]
        self.unit, fit = Factor(observed @ self.x[seen]).solve(observed @ np.vander(y[seen], 2, True)).T
        self.ones = self.x @ self.unit
        if binary:
            self.y, self.start = (2 * y - 1) * seen, self.unit * ndtri(y[seen].mean())
            self.offset = np.zeros(len(self.keep))
            self.variance = self.weighted_variance = 2.0
        else:
            self.y, self.start = (y - self.x @ fit) * seen, np.zeros_like(fit)
            self.offset = self.report(fit[None])[0]
            df = seen.sum() - len(fit)
            if df < 1 or self.y.std() < 1e-9 * y[seen].std():
                raise InputError("the fixed effects explain every record, which leaves nothing for the SNP")
            self.variance, self.weighted_variance = self.y @ self.y / df, self.weights @ self.y**2 / df

    def draw(
        self,
        rng: np.random.Generator,
        effects: np.ndarray,
        residuals: np.ndarray,
        precision: np.ndarray,
        variance: np.ndarray,
    ) -> np.ndarray:
        """The change in the effects, given the residuals' conditional precision and marginal variance."""
        side = self.totals @ residuals.T
        if self.prior:
            # One factor serves every chain if the prior's variance is in proportion to the conditional
            # residual variance. The rest of the prior's variance goes to a prior mean, drawn here.
            share = np.maximum(1 - 1 / (precision * variance), 0)
            sd = np.sqrt(share * (1 - share) * variance / self.prior)
            side += self.prior * ((share - 1) * effects + sd * rng.standard_normal(effects.shape)).T
        noise = rng.standard_normal(side.shape) / np.sqrt(precision.T)
        return self.factor.colour(self.factor.whiten(side) + noise).T

    def prior_of_mean(self, effects: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slope and curvature of minus the log prior along `unit`, for each chain."""
        precision = self.prior / variance
        return precision * (effects @ self.unit), precision * (self.unit @ self.unit)

    def report(self, effects: np.ndarray) -> np.ndarray:
        """Effects (chains by estimable levels) for every level, with covariates in the user's units."""
        slopes = effects[:, self.covariates] / self.spread
        plain = effects - (slopes @ self.centre)[:, None] * self.unit
        plain[:, self.covariates] = slopes
        out = np.zeros((len(effects), len(self.keep)))
        out[:, self.keep] = plain
        return out


@dataclass(frozen=True, eq=False)
class Spread:
    """A covariance matrix: `value` if it is fixed, and otherwise the scale of its prior."""

    value: np.ndarray
    df: float
    fixed: bool
    guess: np.ndarray | None = None

    @property
    def start(self) -> np.ndarray:
        """Where the chains begin, give or take."""
        return self.value if self.guess is None else self.guess


@dataclass(frozen=True, eq=False)
class Priors:
    """`marker` is the scale of the SNP variances, and its df are theirs. The rest are inverse Wishart."""

    marker: Spread
    residual: Spread
    random: list[Spread]
    notes: list[str]

    @classmethod
    def of(cls, model: Model, blocks: list[FixedBlock], squares: np.ndarray) -> "Priors":
        """`squares` holds each genotyped animal's sum of squared centred genotypes."""
        traits, notes = len(blocks), []
        for what, names, allowed in (
            ("variance", model.variances, ["genetic", "marker", "residual", *model.random]),
            ("prior", model.priors, ["marker", "residual", *model.random]),
        ):
            if unknown := [name for name in names if name not in allowed]:
                raise InputError(f"BayesA has no {what} {unknown[0]!r}; it takes {', '.join(allowed)}")
        variance = np.diag([block.variance for block in blocks])

        def component(name: str, default: np.ndarray) -> Spread:
            if name in model.variances:
                return Spread(_matrix(model.variances[name], traits, name), np.inf, True)
            prior, df, scale = model.priors.get(name), traits + 1.0, default
            if prior is not None:
                scale, df = _matrix(prior.scale, traits, name, flat=prior.df <= 0), prior.df
            if name != "residual" or traits > 1 or model.traits[0].kind == "linear":
                notes.append(
                    f"Prior of the {name} variance: {df:g} degrees of freedom, scale {_text(scale)}."
                )
            return Spread(scale, df, False, default)

        df = traits + 4.0
        per_genetic = (df - traits - 1) / df * (len(squares) - 1) / squares.sum()
        if "marker" in model.variances:
            marker = Spread(_matrix(model.variances["marker"], traits, "marker"), np.inf, True)
            notes.append(f"Every SNP has variance {_text(marker.value)}, which makes this SNP-BLUP.")
        elif "marker" in model.priors:
            prior = model.priors["marker"]
            if not prior.df > traits - 1:
                raise InputError(f"the marker prior needs more than {traits - 1} degrees of freedom")
            marker = Spread(_matrix(prior.scale, traits, "marker"), prior.df, True)
        elif "genetic" in model.variances:
            marker = Spread(_matrix(model.variances["genetic"], traits, "genetic") * per_genetic, df, True)
        else:
            marker = Spread(variance / (8 if model.sire_model else 2) * per_genetic, df, False)
        if np.isfinite(marker.df):
            scale = "scale" if marker.fixed else "a scale that is estimated; its Wishart prior has mean"
            degrees = f"{marker.df:g} degrees of freedom"
            notes.append(f"Prior of each SNP's variance: {degrees} and {scale} {_text(marker.value)}.")
        if "genetic" in model.variances:
            overruled = "marker" in model.variances | model.priors
            use = "yields to the marker setting" if overruled else "sets the scale of the SNP variances"
            notes.append(f"The genetic variance that was given {use}; the one reported is the posterior's.")
        residual = component("residual", np.diag([block.weighted_variance for block in blocks]) / 2)
        return cls(marker, residual, [component(name, variance / 10) for name in model.random], notes)


def _matrix(values: Covariance, traits: int, name: str, flat: bool = False) -> np.ndarray:
    if len(values) != 2 * traits - 1:
        form = "one value" if traits == 1 else "three values: variance, covariance, variance"
        raise InputError(f"the {name} variance and its prior's scale take {form}")
    matrix = np.array([[values[0]]] if traits == 1 else [values[:2], values[1:]], float)
    if not (
        np.isfinite(matrix).all() and (np.linalg.eigvalsh(matrix).min() > 0 or (flat and not matrix.any()))
    ):
        raise InputError(
            f"the {name} variance and its prior's scale must be positive definite, unlike {values}"
        )
    return matrix


def _text(matrix: np.ndarray) -> str:
    return ", ".join(f"{value:.4g}" for value in matrix[np.triu_indices(len(matrix))])
