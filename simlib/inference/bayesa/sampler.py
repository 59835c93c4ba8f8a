"""One round of the BayesA sampler. Arrays are chains by traits by records (or levels).

A SNP's effects are root @ z, where z is a standard Student t. An unknown scale root @ root' is drawn
twice in a round (Yu and Meng 2011): given the SNP variances, and as a regression of the records on the
genomic values of z. The first alone would barely move when there are many SNP.
"""

import numpy as np
import scipy.sparse as sp
from scipy.special import log_ndtr

from simlib.errors import InputError
from simlib.inference.bayesa.markers import Markers, change_basis, draw_precisions
from simlib.inference.bayesa.terms import Component, FixedBlock, Priors
from simlib.inference.mcmc.chains import State
from simlib.inference.mcmc.tallies import Draw
from simlib.models.coding import incidence
from simlib.models.design import Design
from simlib.models.parameters import Parameters
from simlib.models.quantities import quantities
from simlib.models.readout import Readout
from simlib.models.spec import GENETIC, RESIDUAL
from simlib.models.terms import Term
from simlib.numerics.lanes import WIDTH
from simlib.numerics.truncated import truncated_normals

ROUNDING_LIMIT = 200  # sweeps' worth of rounding in the genomic values, before they are computed afresh
_CHAINS, _ROUNDS, _ROUNDING = range(3)  # the entries of a state's counts


class BayesA:
    """A `Sampler`. Its effects are the genotyped animals, the readout's others, and SNP, each by traits."""

    burn_in = 60

    def __init__(self, design: Design, markers: Markers, animal: np.ndarray, keep: bool) -> None:
        """`animal` is each record's place among the markers' recorded animals."""
        self.design, self.markers, self.animal, self.keep = design, markers, animal, keep
        model, self.readout = design.model, Readout(design)
        # With every entry free, a drawn set of matrices is a vector of parameters like any other.
        self.parameters = Parameters(design, hold=False)
        self.quantities = quantities(self.parameters)
        self._effects = self.readout.matrix[self.readout.effect_rows]
        self.binary = np.array([trait.kind == "binary" for trait in model.traits])
        self.chains = WIDTH // design.traits
        self.weights, self.seen = design.weights, ~np.isnan(design.y.T)
        self.fixed = [FixedBlock(design, t) for t in range(design.traits)]
        self.y = np.array([block.y for block in self.fixed])
        self.priors = Priors.of(design, self.fixed, markers.squares)
        self.mean_by_animal = _totals(
            self.animal, self.weights / np.bincount(self.animal, self.weights)[self.animal]
        )
        self.terms = [term for term in design.terms if term.kind != "genetic"]
        self.random = [(codes, _totals(codes, self.weights)) for codes in map(_levels_of_records, self.terms)]
        self.variance_interval = int(np.clip(markers.size // (25 * len(markers.recorded)), 1, 8))
        self.animals = len(markers.squares)
        self.watched = slice(0, design.traits * self.animals)

    def start(self, rng: np.random.Generator, chains: int) -> State:
        """Whole packs of lanes run; chains beyond those asked for are not reported."""
        traits, size, priors = self.design.traits, self.markers.size, self.priors
        packs = -(-chains * traits // WIDTH)
        running = packs * WIDTH // traits

        def dispersed(component: Component) -> np.ndarray:
            factors = np.ones(running) if component.fixed else rng.uniform(0.2, 1.5, running)
            return factors[:, None, None] * component.start

        state = {
            "counts": np.array([chains, 0.0, 0.0]),
            "standard": np.zeros((packs, size, WIDTH), np.float32),
            "precisions": np.zeros((packs, 2, size, WIDTH), np.float32),
            "root": np.linalg.cholesky(dispersed(priors.marker)),
            "genomic": np.zeros((running, traits, len(self.markers.recorded))),  # of `standard`
            "fitted": np.zeros((running, *self.y.shape)),
            "latent": np.tile(self.y, (running, 1, 1)),
            "residual": dispersed(priors.residual),
        }
        if not priors.residual.fixed:
            state["residual"] = _unit_liability(state["residual"], self.binary)
        state["precisions"][:, 0] = 1
        for t, block in enumerate(self.fixed):
            state[f"fixed{t}"] = np.tile(block.start, (running, 1))
            state["fitted"][:, t] = block.x @ block.start
        for k, term in enumerate(self.terms):
            state[f"random{k}"] = np.zeros((running, traits, len(term.levels)))
            state[f"variance{k}"] = dispersed(priors.random[k])
        for _ in range(3):
            precision = np.linalg.inv(state["residual"])
            for t in range(traits):
                self._hidden(state, rng, t, precision)
                self._location(state, rng, t, precision)
            self._sweep(state, rng, precision)
        return state

    def step(self, state: State, rng: np.random.Generator, warming: bool) -> Draw:
        """One round."""
        priors, precision = self.priors, np.linalg.inv(state["residual"])
        for t in range(self.design.traits):
            if not priors.marker.fixed:
                self._regress_scale(state, rng, t, precision, warming)
            self._hidden(state, rng, t, precision)
            self._location(state, rng, t, precision)
        for k, prior in enumerate(priors.random):
            if not prior.fixed:
                state[f"variance{k}"] = _covariance(rng, prior, state[f"random{k}"], 1.0)
        if not (priors.residual.fixed or self.binary.all()):
            drawn = _covariance(rng, priors.residual, state["latent"] - state["fitted"], self.weights)
            state["residual"] = _unit_liability(drawn, self.binary)
        if state["counts"][_ROUNDS] % self.variance_interval == 0 or warming:
            self._marker_variances(state, rng)
        state["counts"][_ROUNDS] += 1
        return self._draw(state, self._sweep(state, rng, np.linalg.inv(state["residual"])))

    def _given_other(self, state: State, t: int, precision: np.ndarray) -> np.ndarray:
        """The mean of this trait's records, given the other trait's residuals."""
        if self.design.traits == 1:
            return state["fitted"][:, t]
        other = state["latent"][:, 1 - t] - state["fitted"][:, 1 - t]
        return state["fitted"][:, t] - (precision[:, t, 1 - t] / precision[:, t, t])[:, None] * other

    def _hidden(self, state: State, rng: np.random.Generator, t: int, precision: np.ndarray) -> None:
        """Liabilities and missing records."""
        rows = slice(None) if self.binary[t] else ~self.seen[t]
        if self.binary[t] or not self.seen[t].all():
            mean = self._given_other(state, t, precision)[:, rows]
            sd = 1 / np.sqrt(precision[:, t, t, None] * self.weights[rows])
            sign = self.y[t, rows]
            limits = np.where(sign > 0, 0, -np.inf), np.where(sign < 0, 0, np.inf)
            arrays = (np.broadcast_to(array, mean.shape) for array in (mean, sd, *limits))
            state["latent"][:, t, rows] = truncated_normals(rng, *arrays)

    def _location(self, state: State, rng: np.random.Generator, t: int, precision: np.ndarray) -> None:
        """One trait's fixed effects, then each of its random terms."""
        own, block = precision[:, t, t, None], self.fixed[t]
        residual = state["latent"][:, t] - self._given_other(state, t, precision)
        before = residual.copy()
        change = block.draw(rng, state[f"fixed{t}"], residual, own, state["residual"][:, t, t, None])
        state[f"fixed{t}"] += change
        residual -= (block.x @ change.T).T
        for k, (codes, totals) in enumerate(self.random):
            effects, prior = state[f"random{k}"], np.linalg.inv(state[f"variance{k}"])
            side = own * (totals @ residual.T).T - (prior[:, t, None] @ effects)[:, 0]
            diagonal = own * totals.sum(axis=1) + prior[:, t, t, None]
            change = (side + np.sqrt(diagonal) * rng.standard_normal(side.shape)) / diagonal
            effects[:, t] += change
            residual -= change.take(codes, axis=1)
        state["fitted"][:, t] += before - residual
        for k in range(len(self.random)):
            self._recentre(state, rng, t, k)

    def _recentre(self, state: State, rng: np.random.Generator, t: int, k: int) -> None:
        """Move an amount from every level of a random term to the mean. Only the priors can tell."""
        block, effects, prior = self.fixed[t], state[f"random{k}"], np.linalg.inv(state[f"variance{k}"])
        pull, precision = block.prior_of_mean(state[f"fixed{t}"], state["residual"][:, t, t])
        precision += effects.shape[2] * prior[:, t, t]
        side = (prior[:, t] * effects.sum(axis=2)).sum(axis=1) - pull
        amount = ((side + np.sqrt(precision) * rng.standard_normal(len(side))) / precision)[:, None]
        effects[:, t] -= amount
        state[f"fixed{t}"] += amount * block.unit
        if not self.seen[t].all():  # a missing record has no fixed effects
            for name in ("fitted", "latent"):
                state[name][:, t, ~self.seen[t]] += amount * (block.ones[~self.seen[t]] - 1)

    def _regress_scale(
        self, state: State, rng: np.random.Generator, t: int, precision: np.ndarray, warming: bool
    ) -> None:
        """One row of the root and the trait's mean, with the trait's hidden values integrated out.

        A Newton step proposes (Gamerman 1997). For a linear trait that is the exact conditional.
        """
        block, traits, chains = self.fixed[t], self.design.traits, len(precision)
        x = np.empty((chains, traits + 1, len(self.weights)))
        x[:, :traits], x[:, traits] = state["genomic"].take(self.animal, axis=2), block.ones
        mean = self._given_other(state, t, precision)
        weight = precision[:, t, t, None] * self.weights * self.seen[t]
        prior = np.tile(traits / self.priors.marker.value[t, t], (chains, traits + 1))
        pull, prior[:, traits] = block.prior_of_mean(state[f"fixed{t}"], state["residual"][:, t, t])
        pull = np.column_stack([prior[:, :traits] * state["root"][:, t], pull])

        def newton(step: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """Log posterior, the next Newton point, and the root of the information."""
            log, slope, curvature = _likelihood(
                self.y[t], mean + (step[:, None] @ x)[:, 0], weight, self.binary[t]
            )
            information = (x * curvature[:, None]) @ x.mT + prior[:, None] * np.eye(traits + 1)
            score = x @ slope[..., None] - (pull + prior * step)[..., None]
            log -= (step * (pull + prior * step / 2)).sum(axis=1)
            return log, step + np.linalg.solve(information, score)[..., 0], np.linalg.cholesky(information).mT

        log, centre, root = newton(np.zeros_like(prior))
        normals = rng.standard_normal(prior.shape)
        step = centre + np.linalg.solve(root, normals[..., None])[..., 0]
        if self.binary[t]:
            new_log, new_centre, new_root = newton(step)
            proposal = (
                (normals**2).sum(axis=1) - ((new_root @ new_centre[..., None]) ** 2).sum(axis=(1, 2))
            ) / 2
            proposal += np.linalg.slogdet(new_root)[1] - np.linalg.slogdet(root)[1]
            accepted = new_log - log + proposal > -rng.standard_exponential(chains)
            step *= (accepted | (warming & (new_log > log + 10)))[:, None]
        state["root"][:, t] += step[:, :traits]
        state[f"fixed{t}"] += step[:, traits, None] * block.unit
        state["fitted"][:, t] += (step[:, None] @ x)[:, 0]

    def _marker_variances(self, state: State, rng: np.random.Generator) -> None:
        """Each SNP's variance, then the scale given them."""
        prior, traits, root = self.priors.marker, self.design.traits, state["root"]
        if np.isinf(prior.df):
            return
        sums = draw_precisions(rng, prior.df, traits, state["standard"], state["precisions"])
        if not prior.fixed:
            inverse_scale = prior.df * sums + root.mT @ (traits * np.linalg.inv(prior.value)) @ root
            basis = np.linalg.cholesky(_wishart(rng, traits + prior.df * self.markers.size, inverse_scale))
            change_basis(basis, state["standard"], state["precisions"])
            state["root"], state["genomic"] = root @ basis, np.linalg.inv(basis) @ state["genomic"]

    def _sweep(self, state: State, rng: np.random.Generator, precision: np.ndarray) -> np.ndarray:
        """The SNP effects, as packs by SNP by lanes."""
        markers, root, genomic = self.markers, state["root"], state["genomic"]
        residuals = (state["latent"] - state["fitted"]).reshape(-1, len(self.weights))
        residuals = (self.mean_by_animal @ residuals.T).T.reshape(genomic.shape)
        effects, inverse = np.empty_like(state["standard"]), np.linalg.inv(root)
        change = markers.sweep(
            rng, residuals, state["standard"], state["precisions"], root, precision, effects
        )
        # Rounding is in proportion to the residuals, so it weighs more when the genomic values are small.
        blur = (
            inverse**2 * state["residual"].diagonal(axis1=1, axis2=2)[:, None]
        ).max() / markers.squares.mean()
        state["counts"][_ROUNDING] += 1 + np.sqrt(blur)
        if state["counts"][_ROUNDING] > ROUNDING_LIMIT:
            state["counts"][_ROUNDING] = 0
            change = root @ (markers.times(state["standard"], markers.codes).reshape(genomic.shape) - genomic)
        genomic += inverse @ change
        state["fitted"] += change.take(self.animal, axis=2)
        return effects

    def _draw(self, state: State, effects: np.ndarray) -> Draw:
        markers, traits, chains = self.markers, self.design.traits, int(state["counts"][_CHAINS])
        values = np.empty((len(state["root"]), traits, self.animals))
        values[..., markers.recorded] = state["root"] @ state["genomic"]
        values[..., markers.others] = markers.times(effects, markers.other_codes).reshape(
            len(values), traits, -1
        )
        mean = values.mean(axis=2, keepdims=True)
        values -= mean
        theta = np.zeros((self.design.size, len(values)))
        for t, (block, equations) in enumerate(zip(self.fixed, self.design.fixed_equations, strict=True)):
            theta[equations] = (state[f"fixed{t}"] + mean[:, t] * block.unit).T
        for k, term in enumerate(self.terms):
            term.by_level(theta)[:] = state[f"random{k}"].T
        head = np.vstack([values.T.reshape(-1, len(values)), self._effects @ theta])
        rows = np.empty((len(head) + markers.size * traits, len(values)), np.float32)
        rows[: len(head)] = head
        by_snp = rows[len(head) :].reshape(markers.size, traits, -1)
        for pack, lanes in enumerate(effects):
            for t in range(traits):
                by_snp[:, t, pack * self.chains : (pack + 1) * self.chains] = lanes[:, t::traits]

        covariances = {term.name: state[f"variance{k}"] for k, term in enumerate(self.terms)}
        covariances |= {GENETIC: values @ values.mT / (self.animals - 1), RESIDUAL: state["residual"]}
        free = self.parameters.free_entries(covariances)[:chains]
        traced = {quantity.name: quantity.ratio.at(free) for quantity in self.quantities}
        return Draw(traced, rows[:, :chains], rows[self.watched, :chains] if self.keep else None)

    def offsets(self) -> np.ndarray:
        """What the readout's other effects lack: the least-squares fit, kept out of single precision."""
        theta = np.zeros(self.design.size)
        theta[: self.design.fixed_size] = np.concatenate([block.offset for block in self.fixed])
        return self._effects @ theta


def _levels_of_records(term: Term) -> np.ndarray:
    """Every record has a level in one trait at least."""
    either = sp.csr_array(sum(column.incidence for column in term.columns))
    if either.nnz < either.shape[0]:
        raise InputError(f"BayesA cannot fit {term.source} unless every record has a level of it")
    return either.indices


def _totals(codes: np.ndarray, weights: np.ndarray) -> sp.csr_array:
    """Weighted sums of the records by level."""
    return sp.csr_array(incidence(codes, codes.max() + 1).T * weights)


def _likelihood(
    y: np.ndarray, mean: np.ndarray, weight: np.ndarray, binary: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each chain's log likelihood, and each record's slope and curvature in its mean."""
    if not binary:
        return np.zeros(len(mean)), weight * (y - mean), weight
    scale = y * np.sqrt(weight)
    z = scale * mean
    log = log_ndtr(z)
    mills = np.exp(-(z**2) / 2 - log) / np.sqrt(2 * np.pi)
    return log.sum(axis=1), scale * mills, weight * np.clip(mills * (mills + z), 0, 1)


def _wishart(rng: np.random.Generator, df: float, inverse_scale: np.ndarray) -> np.ndarray:
    chains, traits, _ = inverse_scale.shape
    bartlett = np.tril(rng.standard_normal(inverse_scale.shape), -1)
    bartlett += np.sqrt(rng.chisquare(df - np.arange(traits), (chains, traits)))[:, None] * np.eye(traits)
    root = np.linalg.solve(np.linalg.cholesky(inverse_scale).mT, bartlett)
    return root @ root.mT


def _covariance(
    rng: np.random.Generator, prior: Component, values: np.ndarray, weights: np.ndarray | float
) -> np.ndarray:
    squares = prior.df * prior.value + (values * weights) @ values.mT
    return np.linalg.inv(_wishart(rng, prior.df + values.shape[2], squares))


def _unit_liability(residual: np.ndarray, binary: np.ndarray) -> np.ndarray:
    """Condition on a liability variance of 1; the other trait keeps its regression on the liability."""
    for t in np.flatnonzero(binary):
        regression = residual[:, t] / residual[:, t, t, None]
        residual = (
            residual + (1 - residual[:, t, t, None, None]) * regression[:, None] * regression[..., None]
        )
        residual[:, t, t] = 1
    return residual
