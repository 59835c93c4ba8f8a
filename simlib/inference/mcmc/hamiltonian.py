"""Exact sampling by split Hamiltonian Monte Carlo (Shahbaba et al. 2014), variances included."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from simlib.inference.ep import Propagation
from simlib.inference.mcmc.chains import Draw, State, run_chains
from simlib.inference.mcmc.summary import sampled_variances, with_chains
from simlib.inference.mcmc.whitened import Point, WhitenedPosterior
from simlib.jit import fast_kernel
from simlib.models.fitted import Fit, FocalDraws
from simlib.models.parameters import Values
from simlib.models.tables import Solution, breeding_factor, quantities, summarise
from simlib.numerics.product import column_dots

# A quarter turn makes a standard normal independent of where it began. Sampled variances mix
# better with a little more.
_QUARTER_TURN, _LONGER_TURN = np.pi / 2, 2.0
_ACCEPTANCE = 0.85
_MAX_STEPS = 100
_FREE_ROUNDS = 3  # at the start of burn-in, to leave EP's Gaussian
_FOCAL_VARIANCE = "focal variance"


class Hamiltonian:
    """The standard normal part of the posterior is integrated exactly, and the remainder gives the kicks."""

    def __init__(self, ep: Propagation, focal: np.ndarray | None, base: np.ndarray | None) -> None:
        self.target, self._information = WhitenedPosterior(ep), ep.information
        self.design, self.parameters, self._focal, self._base = ep.design, ep.parameters, focal, base
        self.chains = 16 if ep.equations.dense > 3000 else 8  # a dense product serves 16 for the price of few
        self.burn_in, self._turn = (100, _LONGER_TURN) if len(ep.free) else (20, _QUARTER_TURN)
        genetic, t = self.design.terms[0].nodes, self.design.traits
        self.watched: np.ndarray | slice = slice(genetic.start * t, genetic.stop * t)

    def start(self, rng: np.random.Generator, chains: int) -> State:
        """Draws from EP's approximation."""
        z = rng.standard_normal((len(self.target.mean), chains))
        spread = np.linalg.cholesky(np.linalg.inv(self._information)) @ rng.standard_normal(
            (len(self._information), chains)
        )
        free = self.target.centre[:, None] + np.clip(spread, -1, 1)
        point = self.target.at(z, free)
        scatter = point.free_slope @ point.free_slope.T / chains
        tuning = {"log_step": np.log(0.2), "scatter": scatter, "warmed": 0}
        return {
            name: np.array(value)
            for name, value in ({"z": z, "free": free} | point._asdict() | tuning).items()
        }

    def step(self, state: State, rng: np.random.Generator, warming: bool) -> Draw:
        """One trajectory for each chain."""
        z, free, chains = state["z"].copy(), state["free"].copy(), state["z"].shape[1]
        # A parameter's conditional information is the variance of its slope.
        root = np.linalg.cholesky(0.3 * state["scatter"] + 0.5 * self._information)
        inverse_mass = np.linalg.inv(root @ root.T)
        momentum, push = rng.standard_normal(z.shape), root @ rng.standard_normal(free.shape)

        def energy(point: Point) -> np.ndarray:
            squares = column_dots(z, z) + column_dots(momentum, momentum)
            return 0.5 * (squares + (push * (inverse_mass @ push)).sum(axis=0)) - point.value

        point = Point(*(state[name] for name in Point._fields))
        before = energy(point)
        # Now and then take finer steps, which frees a chain from a stiff corner.
        fine = 3 if len(free) and rng.random() < 0.05 else 1
        steps = fine * min(int(np.ceil(self._turn / np.exp(state["log_step"]))), _MAX_STEPS)
        dt = self._turn / steps
        with np.errstate(all="ignore"):  # a diverging trajectory is rejected
            for k in range(steps):
                kick = dt if k else dt / 2
                _kick_and_turn(z, momentum, point.z_slope, kick, np.cos(dt), np.sin(dt))
                push += kick * point.free_slope
                free += dt * inverse_mass @ push
                lost = ~(
                    (free > self.parameters.lower[:, None] - 20) & (free < self.parameters.upper[:, None] + 5)
                ).all(axis=0)
                free[:, lost], before[lost] = state["free"][:, lost], -np.inf
                point = self.target.at(z, free, value=k == steps - 1)
            momentum += dt / 2 * point.z_slope
            push += dt / 2 * point.free_slope
            gain = np.nan_to_num(before - energy(point), nan=-np.inf)
        accepted = np.log(rng.random(chains)) < gain + (
            20 if warming and state["warmed"] < _FREE_ROUNDS else 0
        )
        for name, new in ({"z": z, "free": free} | point._asdict()).items():
            for chain in np.flatnonzero(~accepted):
                new[..., chain] = state[name][..., chain]
            state[name] = new
        if warming:
            state["warmed"] = state["warmed"] + 1
            rate = float(state["warmed"] + 2) ** -0.6
            surplus = (fine == 1) * (np.exp(np.minimum(gain, 0)).mean() - _ACCEPTANCE)
            state["log_step"] = np.clip(
                state["log_step"] + 1.5 * rate * surplus, np.log(0.01), np.log(self._turn)
            )
            scatter = state["free_slope"] @ state["free_slope"].T / chains
            state["scatter"] = state["scatter"] + 0.5 * rate * (scatter - state["scatter"])
        return self._draw(
            state["theta"] * self.target.equations.active, self.parameters.values(state["free"].T)
        )

    def _draw(self, theta: np.ndarray, values: Values) -> Draw:
        design = self.design
        traced = {key.name: value for key, value in quantities(self.parameters, values).items()}
        traced |= {f"threshold {k + 1}": row for k, row in enumerate(values.thresholds.T) if k}
        genetic, kept = design.genetic_values(theta.reshape(design.levels, design.traits, -1)), None
        if self._focal is not None:
            kept = np.vstack([genetic[self._focal, 0], genetic[self._base, 0].mean(axis=0)])
            kept *= breeding_factor(self.parameters.model)
            traced[_FOCAL_VARIANCE] = kept[:-1].var(axis=0)
        effects = np.vstack([theta, genetic.reshape(-1, theta.shape[1])]) if design.pedigree.groups else theta
        return Draw(traced, effects, kept)


def sample(
    ep: Propagation,
    sd: bool,
    focal: np.ndarray | None,
    base: np.ndarray | None,
    checkpoint: Path | None,
    fingerprint: str,
) -> Fit:
    """The fit, from chains that have mixed. `ep` has converged, and its factor holds the whole model."""
    design, parameters, model = ep.design, ep.parameters, ep.parameters.model
    chains = run_chains(
        Hamiltonian(ep, focal, base), model.chains, model.seed, checkpoint=checkpoint, fingerprint=fingerprint
    )
    covariances, intervals = sampled_variances(chains, parameters)
    thresholds = [np.zeros(1)] + [
        chains.traces[f"threshold {k + 1}"] for k in range(1, len(ep.values.thresholds))
    ]
    mean, variances = chains.mean.reshape(-1, design.traits), chains.sd.reshape(-1, design.traits) ** 2
    genetic_variances = (
        variances[design.levels :] if design.pedigree.groups else variances[design.terms[0].nodes]
    )
    relationships = 1 + design.pedigree.inbreeding
    if ep.genomic:
        relationships = ep.genomic.diagonal if sd else np.full(len(relationships), np.nan)
    solution = Solution(
        Values(covariances, np.array([trace.mean() for trace in thresholds])),
        mean[: design.levels],
        variances[: design.levels],
        genetic_variances,
        relationships,
        intervals,
        np.array([trace.std() for trace in thresholds]),
    )
    fit, draws = summarise(design, parameters, ep.likelihood.alike_levels, solution), None
    if focal is not None:
        df = min(len(chains.kept), chains.effective_size) - 1
        draws = FocalDraws(
            chains.kept[:, :-1], chains.kept[:, -1], float(chains.traces[_FOCAL_VARIANCE].mean()), df
        )
    return with_chains(replace(fit, focal=draws), chains)


@fast_kernel
def _kick_and_turn(
    z: np.ndarray, momentum: np.ndarray, slope: np.ndarray, kick: float, cos: float, sin: float
) -> None:
    z, momentum, slope = z.reshape(-1), momentum.reshape(-1), slope.reshape(-1)
    for i in range(len(z)):
        p = momentum[i] + kick * slope[i]
        z[i], momentum[i] = cos * z[i] + sin * p, cos * p - sin * z[i]
