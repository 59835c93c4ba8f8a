"""BayesA's fixed effects, and its priors, which are scaled to what the fixed effects leave."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from simlib.errors import InputError
from simlib.models.design import Design
from simlib.models.parameters import positive_definite, symmetric
from simlib.models.spec import Covariance
from simlib.numerics.factor import Factor

LIABILITY_PRIOR_SD = 5.0  # of a fixed effect; it keeps a level whose records are all alike finite


class FixedBlock:
    """One trait's fixed effects, in the design's basis.

    Attributes
    ----------
    y
        A linear trait less its least-squares fit, or -1 and 1 for a binary one; 0 where it is missing.
    offset
        That least-squares fit.
    unit, ones
        The effects that add 1 to every record that has the trait, and x @ unit.
    variance, weighted_variance
        Of a record, and of a record of weight 1, about the least-squares fit.
    """

    def __init__(self, design: Design, trait: int) -> None:
        binary, fixed = design.model.traits[trait].is_categorical, design.fixed[trait]
        seen, y = design.recorded[:, trait], np.nan_to_num(design.y[:, trait])
        self.x, self.weights = fixed.basis, design.weights
        self.totals = sp.csr_array(self.x.T * self.weights)
        self.prior = LIABILITY_PRIOR_SD**-2 if binary else 0.0
        self.factor = Factor(self.totals @ self.x + self.prior * sp.eye_array(self.x.shape[1]))

        self.unit, fit = fixed.least_squares(np.vander(y, 2, True), self.weights).T
        self.ones = self.x @ self.unit
        if binary:
            self.y, self.start, self.offset = (2 * y - 1) * seen, self.unit * ndtri(y[seen].mean()), 0 * fit
            self.variance = self.weighted_variance = 2.0
        else:
            self.y, self.start, self.offset = (y - self.x @ fit) * seen, 0 * fit, fit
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


@dataclass(frozen=True, eq=False)
class Component:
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

    marker: Component
    residual: Component
    random: list[Component]
    notes: list[str]

    @classmethod
    def of(cls, design: Design, blocks: list[FixedBlock], squares: np.ndarray) -> "Priors":
        """`squares` holds each genotyped animal's sum of squared centred genotypes."""
        model, traits, notes = design.model, len(blocks), []
        random = [term.name for term in design.terms if term.kind != "genetic"]
        for what, names, allowed in (
            ("variance", model.variances, ["genetic", "marker", "residual", *random]),
            ("prior", model.priors, ["marker", "residual", *random]),
        ):
            if unknown := [name for name in names if name not in allowed]:
                raise InputError(f"BayesA has no {what} {unknown[0]!r}; it takes {', '.join(allowed)}")
        variance = np.diag([block.variance for block in blocks])

        def component(name: str, default: np.ndarray) -> Component:
            if name in model.variances:
                return Component(_matrix(model.variances[name], traits, name), np.inf, True)
            prior, df, scale = model.priors.get(name), traits + 1.0, default
            if prior is not None:
                scale, df = _matrix(prior.scale, traits, name, flat=prior.df <= 0), prior.df
            if name != "residual" or traits > 1 or model.traits[0].kind == "linear":
                notes.append(
                    f"Prior of the {name} variance: {df:g} degrees of freedom, scale {_text(scale)}."
                )
            return Component(scale, df, False, default)

        df = traits + 4.0
        per_genetic = (df - traits - 1) / df * (len(squares) - 1) / squares.sum()
        if "marker" in model.variances:
            marker = Component(_matrix(model.variances["marker"], traits, "marker"), np.inf, True)
            notes.append(f"Every SNP has variance {_text(marker.value)}, which makes this SNP-BLUP.")
        elif "marker" in model.priors:
            prior = model.priors["marker"]
            if not prior.df > traits - 1:
                raise InputError(f"the marker prior needs more than {traits - 1} degrees of freedom")
            marker = Component(_matrix(prior.scale, traits, "marker"), prior.df, True)
        elif "genetic" in model.variances:
            marker = Component(_matrix(model.variances["genetic"], traits, "genetic") * per_genetic, df, True)
        else:
            marker = Component(variance / (8 if model.sire_model else 2) * per_genetic, df, False)
        if np.isfinite(marker.df):
            scale = "scale" if marker.fixed else "a scale that is estimated; its Wishart prior has mean"
            degrees = f"{marker.df:g} degrees of freedom"
            notes.append(f"Prior of each SNP's variance: {degrees} and {scale} {_text(marker.value)}.")
        if "genetic" in model.variances:
            overruled = "marker" in model.variances | model.priors
            use = "yields to the marker setting" if overruled else "sets the scale of the SNP variances"
            notes.append(f"The genetic variance that was given {use}; the one reported is the posterior's.")
        residual = component("residual", np.diag([block.weighted_variance for block in blocks]) / 2)
        return cls(marker, residual, [component(name, variance / 10) for name in random], notes)


def _matrix(values: Covariance, traits: int, name: str, flat: bool = False) -> np.ndarray:
    if np.isnan(values).any():
        raise InputError(f"BayesA cannot hold only some entries of the {name} variance")
    read = symmetric if flat and not any(values) else positive_definite
    return read(values, traits, f"{name} variance, or its prior's scale,")


def _text(matrix: np.ndarray) -> str:
    return ", ".join(f"{value:.4g}" for value in matrix[np.triu_indices(len(matrix))])
