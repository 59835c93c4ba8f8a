"""Exact sampling by split Hamiltonian Monte Carlo (Shahbaba et al. 2014), variances included."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from simlib.inference.ep import Approximation
from simlib.inference.focal import Focal
from simlib.inference.marker_effects import back_solved
from simlib.inference.mcmc.chains import Posterior, State, run_chains
from simlib.inference.mcmc.summary import sampled_variances, with_chains
from simlib.inference.mcmc.tallies import Draw
from simlib.inference.mcmc.whitened import Point, WhitenedPosterior
from simlib.inference.variances.intervals import Profile
from simlib.inference.variances.surface import Surface
from simlib.jit import fast_kernel
from simlib.models.fitted import Fit, FocalDraws
from simlib.models.parameters import with_one
from simlib.models.quantities import Quantity
from simlib.models.readout import Readout
from simlib.models.tables import Solution, summarise
from simlib.numerics.product import column_dots, times

# A quarter turn makes a standard normal independent of where it began. Sampled variances mix
# better with a little more.
_QUARTER_TURN, _LONGER_TURN = np.pi / 2, 2.0
_ACCEPTANCE = 0.85
_MAX_STEPS = 100
_FIRST_STEP, _LEAST_STEP = 0.2, 0.01
# Burn-in starts with rounds that accept this loss of log density, to leave EP's Gaussian.
_FREE_ROUNDS, _FREE_LOSS = 3, 20
_FINE_SHARE, _FINER = 0.05, 3  # now and then the steps are finer, which frees a chain from a stiff corner
# The parameters' mass mixes two precisions: that given the effects, which is the variance of their slopes
# and keeps steps stable, and the marginal one, which lets a turn carry them across their posterior.
_CONDITIONAL_MASS, _MARGINAL_MASS = 0.3, 0.5
_DIVERGENT = 1000  # the error in energy from which a trajectory has left the posterior, as in Stan
_FURTHEST = 20  # on the unbounded scale, from EP's estimate
_DENSE_CHAINS = 3000  # dense equations from which a product serves 16 chains for the price of few


class Hamiltonian:
    """The standard normal part of the posterior is integrated exactly, and the remainder gives the kicks."""

    def __init__(
        self, target: WhitenedPosterior, readout: Readout, quantities: list[Quantity], focal: Focal | None
    ) -> None:
        self.target, self._readout, self._quantities = target, readout, quantities
        self._focal_rows = readout.of_focal(*focal) if focal else None
        self.chains = 16 if target.equations.dense > _DENSE_CHAINS else 8
        self.burn_in, self._turn = (100, _LONGER_TURN) if len(target.centre) else (20, _QUARTER_TURN)
        self.watched: np.ndarray | slice = readout.breeding

    def start(self, rng: np.random.Generator, chains: int) -> State:
        """Draws from EP's approximation."""
        target = self.target
        z = rng.standard_normal((target.size, chains))
        normals = rng.standard_normal((len(target.centre), chains))
        free = target.centre[:, None] + np.clip(
            np.linalg.cholesky(np.linalg.inv(target.information)) @ normals, -1, 1
        )
        with np.errstate(all="ignore"):
            free[:, self._is_lost(free)] = target.centre[:, None]
        point = target.at(z, free)
        scatter = point.free_slope @ point.free_slope.T / chains
        tuning = {"log_step": np.log(_FIRST_STEP), "scatter": scatter, "warmed": 0, "divergences": 0}
        return {
            name: np.array(value)
            for name, value in ({"z": z, "free": free} | point._asdict() | tuning).items()
        }

    def step(self, state: State, rng: np.random.Generator, warming: bool) -> Draw:
        """One trajectory for each chain."""
        z, free, chains = state["z"].copy(), state["free"].copy(), state["z"].shape[1]
        root = np.linalg.cholesky(
            _CONDITIONAL_MASS * state["scatter"] + _MARGINAL_MASS * self.target.information
        )
        inverse_mass = np.linalg.inv(root @ root.T)
        momentum, push = rng.standard_normal(z.shape), root @ rng.standard_normal(free.shape)

        def energy(point: Point) -> np.ndarray:
            squares = column_dots(z, z) + column_dots(momentum, momentum)
            return 0.5 * (squares + (push * (inverse_mass @ push)).sum(axis=0)) - point.value

        point = Point(*(state[name] for name in Point._fields))
        before = energy(point)
        fine = _FINER if len(free) and rng.random() < _FINE_SHARE else 1
        steps = fine * min(int(np.ceil(self._turn / np.exp(state["log_step"]))), _MAX_STEPS)
        dt = self._turn / steps
        with np.errstate(all="ignore"):  # a diverging trajectory is rejected
            for k in range(steps):
                kick = dt if k else dt / 2
                _kick_and_turn(z, momentum, point.z_slope, kick, np.cos(dt), np.sin(dt))
                push += kick * point.free_slope
                free += dt * inverse_mass @ push
                lost = self._is_lost(free)
                free[:, lost], before[lost] = state["free"][:, lost], -np.inf
                point = self.target.at(z, free, value=k == steps - 1)
            momentum += dt / 2 * point.z_slope
            push += dt / 2 * point.free_slope
            gain = np.nan_to_num(before - energy(point), nan=-np.inf)
        accepted = np.log(rng.random(chains)) < gain + (
            _FREE_LOSS if warming and state["warmed"] < _FREE_ROUNDS else 0
        )
        for name, new in ({"z": z, "free": free} | point._asdict()).items():
            for chain in np.flatnonzero(~accepted):
                new[..., chain] = state[name][..., chain]
            state[name] = new
        if warming:
            state["warmed"] = state["warmed"] + 1
            # The tuning's steps shrink slowly enough to get anywhere (Robbins and Monro 1951).
            rate = float(state["warmed"] + 2) ** -0.6
            surplus = np.exp(np.minimum(gain, 0)).mean() - _ACCEPTANCE if fine == 1 else 0
            state["log_step"] = np.clip(
                state["log_step"] + 1.5 * rate * surplus, np.log(_LEAST_STEP), np.log(self._turn)
            )
            scatter = state["free_slope"] @ state["free_slope"].T / chains
            state["scatter"] = state["scatter"] + 0.5 * rate * (scatter - state["scatter"])
        else:
            state["divergences"] = state["divergences"] + np.count_nonzero(gain < -_DIVERGENT)
        return self._draw(state["theta"], self.target.scale.natural(state["free"].T)[0])

    def _is_lost(self, free: np.ndarray) -> np.ndarray:
        """Which chains have gone where the density cannot be computed."""
        near = (np.abs(free - self.target.centre[:, None]) < _FURTHEST).all(axis=0)
        return ~near | np.isnan(self.target.scale.natural(free.T)[1])

    def _draw(self, theta: np.ndarray, free: np.ndarray) -> Draw:
        parameters, kept = self.target.parameters, None
        traced = {quantity.name: quantity.ratio.at(free) for quantity in self._quantities}
        for a, forms in parameters.thresholds.items():
            traced |= {
                _threshold(self.target, a, k): forms[k] @ with_one(free).T for k in range(1, len(forms))
            }
        if self._focal_rows is not None:
            kept = times(self._focal_rows, theta)
            for k, own in zip(
                self._readout.principal, np.split(kept, len(self._readout.principal)), strict=True
            ):
                traced[_focal_variance(self._readout, k)] = own[:-1].var(axis=0)
        return Draw(traced, times(self._readout.matrix, theta), kept)


def sample(
    surface: Surface,
    found: Approximation,
    profile: Profile | None,
    readout: Readout,
    quantities: list[Quantity],
    sd: bool,
    focal: Focal | None,
    checkpoint: Path | None,
    fingerprint: str,
) -> Fit:
    """The fit, from chains that have mixed. EP has converged, with a factor that holds the whole model."""
    target = WhitenedPosterior(surface, found, profile.estimate.covariance if profile else np.empty((0, 0)))
    design, parameters, genomic = target.design, surface.parameters, surface.solver.genomic
    sampler = Hamiltonian(target, readout, quantities, focal)
    chains = run_chains(
        sampler, design.model.chains, design.model.seed, checkpoint=checkpoint, fingerprint=fingerprint
    )

    covariances, intervals = sampled_variances(chains, quantities, profile.intervals if profile else None)
    edges, threshold_sd = found.values.edges.copy(), np.zeros(found.values.edges.shape)
    for a, forms in parameters.thresholds.items():
        for k in range(1, len(forms)):
            trace = chains.traces[_threshold(target, a, k)]
            edges[a, k + 1], threshold_sd[a, k + 1] = trace.mean(), trace.std()
    relationships = 1 + design.pedigree.inbreeding
    if genomic:
        relationships = genomic.dense.diagonal if sd else relationships
    values = found.values._replace(covariances=covariances, edges=edges)
    solution = Solution(values, chains.mean, chains.sd**2, relationships, intervals, threshold_sd)
    markers = back_solved(genomic, readout, found.posterior.exact(), chains.mean) if genomic and sd else None
    fit = summarise(design, parameters, readout, solution)
    if genomic and not sd:
        fit.breeding_values["reliability"] = np.nan
    divergences, notes = int(chains.state["divergences"]), fit.notes
    if divergences:
        notes.append(
            f"{divergences:,} of {chains.draws:,} trajectories diverged and were rejected, so the chains may "
            "miss a tail of the posterior. A prior on the variances would help."
        )
    draws = _focal_draws(chains, readout) if focal else []
    return with_chains(
        replace(fit, focal=draws, notes=notes, markers=markers, statistics={"divergences": divergences}),
        chains,
    )


def _focal_draws(chains: Posterior, readout: Readout) -> list[FocalDraws]:
    df = min(len(chains.kept), chains.effective_size) - 1
    parts = np.hsplit(chains.kept, len(readout.principal))
    return [
        FocalDraws(kept[:, :-1], kept[:, -1], float(chains.traces[_focal_variance(readout, k)].mean()), df)
        for k, kept in zip(readout.principal, parts, strict=True)
    ]


def _threshold(target: WhitenedPosterior, trait: int, number: int) -> str:
    """Its name in the traces."""
    model = target.design.model
    return f"{model.traits[trait].name + ' ' if len(model.categorical) > 1 else ''}threshold {number + 1}"


def _focal_variance(readout: Readout, merit: int) -> str:
    """Its name in the traces."""
    return f"{readout.merits[merit].trait + ' ' if merit else ''}focal variance"


@fast_kernel
def _kick_and_turn(
    z: np.ndarray, momentum: np.ndarray, slope: np.ndarray, kick: float, cos: float, sin: float
) -> None:
    z, momentum, slope = z.reshape(-1), momentum.reshape(-1), slope.reshape(-1)
    for i in range(len(z)):
        p = momentum[i] + kick * slope[i]
        z[i], momentum[i] = cos * z[i] + sin * p, cos * p - sin * z[i]
