"""A mixed model of some records, fitted by EP or by sampling, with the pedigree alone or with genotypes."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import ConvergenceError, some
from simlib.genetics.single_step import SingleStep
from simlib.inference.ep import Approximation, propagate
from simlib.inference.focal import Focal, Uncertainty, focal_draws, with_uncertain_variances
from simlib.inference.marker_effects import back_solved
from simlib.inference.pair_term import PairTerm
from simlib.inference.size import Size
from simlib.inference.solvers.direct import ExactPosterior
from simlib.inference.solvers.route import MOST_DENSE, Solver
from simlib.inference.solvers.sparse_tail import TAIL_DRAWS
from simlib.inference.summary import SD_DRAWS, log_likelihood, sampled_variances
from simlib.inference.variances.intervals import Profile
from simlib.inference.variances.search import ROUGH, Estimate, Precision, estimate, measure
from simlib.inference.variances.source import Source, runaway_guard, variance_source
from simlib.inference.variances.surface import Surface
from simlib.models.design import Design
from simlib.models.fitted import Fit, Interval
from simlib.models.likelihood import EXTREME_PRIOR_SD, Likelihood
from simlib.models.parameters import Parameters
from simlib.models.priors import Priors, unbounded_liabilities
from simlib.models.quantities import Quantity, quantities
from simlib.models.readout import Readout
from simlib.models.spec import Covariance, Model
from simlib.models.tables import Solution, summarise
from simlib.numerics.simd import LANES

_EXACT = 1e-4  # posterior SD, to which the breeding values converge where every round has its own factor


class Wanted(NamedTuple):
    """What a fit is to give beside its breeding values. See `fit_dataset`."""

    sd: bool = True
    exact_sd: bool = True
    focal: Focal | None = None
    checkpoint: Path | None = None


class MixedModel:
    """The pedigree model's estimate is kept, since a fit with genotypes starts from it or holds it."""

    def __init__(
        self,
        dataset: Dataset,
        model: Model,
        start: dict[str, Covariance] | None = None,
        plain: "MixedModel | None" = None,
    ) -> None:
        """`plain` is the same model without stand-ins, if that is at hand."""
        self.dataset, self.design = dataset, Design(dataset, model)
        self.model, self.likelihood = self.design.model, Likelihood(self.design)
        self.parameters, self.readout = Parameters(self.design), Readout(self.design)
        self.priors = Priors(self.parameters, self.likelihood.flat_levels)
        self.quantities = quantities(self.parameters, self.design.pedigree.founder_variance)
        self._start = self.parameters.started_at(start) if start else self.parameters.start
        self._pedigree_sample: Fit | None = None
        self._given_start, self._given_plain = start, plain

    def fit(self, genomic: SingleStep | None, wanted: Wanted) -> Fit:
        """With these genomic relationships, or with the pedigree's."""
        size = Size(
            len(self.design.y),
            self.design.size // self.design.genetic.width,
            *(genomic.g.genotypes.shape if genomic else ()),
        )
        size.check_method(self.model)
        # H holds its layouts of the genotypes from one fit to the next, and asks for their memory itself.
        size._replace(snps=0).require_memory(self.model, wanted.sd and wanted.exact_sd)
        source = Source(True, "")
        if genomic and self.parameters.estimates_variances:
            source = variance_source(self.design, genomic, lambda: self.pedigree_profile)
        solvers = self._solvers(genomic, size.is_dense(self.model, wanted.sd and wanted.exact_sd))

        profile = None
        if len(self.parameters):
            profile = (
                self._joint_profile(solvers, source) if genomic and source.is_joint else self.pedigree_profile
            )
        if self.model.method == "mcmc":
            fit = self._sampled(solvers, profile, source, wanted)
        else:
            fit = self._approximated(solvers, profile, source, wanted)
        notes = [
            *filter(None, [genomic.note if genomic else "", source.note]),
            *self.priors.notes,
            *self._extreme_note(),
        ]
        statistics: dict[str, float | str] = {
            "records": len(self.design.y),
            "parameters": len(self.parameters),
            "route": solvers[-1].route,
        }
        if source.note:
            statistics["variances_from"] = "joint" if source.is_joint else "pedigree"
        return replace(fit, notes=notes + fit.notes, statistics=fit.statistics | statistics)

    @cached_property
    def _plain(self) -> "MixedModel":
        """The pedigree model, in which every record is the animal's own."""
        if not self.model.stand_ins:
            return self
        return self._given_plain or MixedModel(
            self.dataset, replace(self.model, stand_ins=()), self._given_start
        )

    @cached_property
    def _pedigree_solver(self) -> Solver:
        return Solver(self.likelihood, None)

    @cached_property
    def pedigree_profile(self) -> Profile:
        """The search without genotypes."""
        if self._plain is not self:
            return self._plain.pedigree_profile
        with self._pedigree_solver.blas_threads():
            return self._profile(estimate(self._surface(self._pedigree_solver), self._start))

    def _solvers(self, genomic: SingleStep | None, dense: bool) -> list[Solver]:
        """From the cheapest to the last. Each gives the next its start."""
        solvers = [self._pedigree_solver]
        if genomic:
            solvers.append(Solver(self.likelihood, genomic, pedigree_equations=solvers[0].equations))
        if dense and not solvers[-1].holds_genotypes:
            solvers.append(Solver(self.likelihood, genomic, dense=True))
        elif dense and solvers[-1].has_sparse_tail:
            equations = solvers[-1].equations.with_dense_tail(
                np.inf if self.model.method == "mcmc" else MOST_DENSE
            )
            if equations.dense:
                solvers.append(Solver(self.likelihood, None, pedigree_equations=equations))
        return solvers

    def _surface(self, solver: Solver) -> Surface:
        return Surface(solver, self.parameters, self.priors)

    def _joint_profile(self, solvers: list[Solver], source: Source) -> Profile:
        found, guard = None, None
        if self.design.pedigree.relates_animals or source.selective:
            try:
                found = self.pedigree_profile.estimate
            except ConvergenceError:  # the genotypes may yet settle what the pedigree cannot
                if source.selective:
                    raise
        if found and source.selective:
            guard = runaway_guard(self.design, source, found)
        for solver in solvers[1:]:
            with solver.blas_threads():
                found = estimate(Surface(solver, self.parameters, self.priors, guard), self._start, found)
        assert found is not None
        return self._profile(found)

    def _profile(self, found: Estimate) -> Profile:
        """An estimate that only a limit has stopped is no estimate, though it will do to start chains."""
        if self.model.method != "mcmc" and unbounded_liabilities(self.parameters, found.point.free):
            raise ConvergenceError(
                "a variance of the liability runs away, as it can when each family lies in one category. "
                "Fix the variance, or give it a prior"
            )
        return Profile(found, self.quantities)

    def _converged(self, solvers: list[Solver], profile: Profile | None) -> Approximation:
        """The last solver's approximation at the estimate."""
        found = profile.estimate.point.found if profile else None
        if profile:
            last = profile.estimate.objective.surface.solver
            solvers = solvers[1 + (solvers.index(last) if last in solvers else 0) :]
        free = found.free if found else self._start
        for solver in solvers if self.model.categorical else solvers[-1:]:
            tolerance = _EXACT if solver.is_exact else Precision.of(solver).tolerance
            with solver.blas_threads():
                found = propagate(
                    solver, self.parameters, free, tolerance if solver is solvers[-1] else ROUGH, found
                )
        assert found is not None
        return found

    def _uncertainty(self, solver: Solver, found: Approximation, profile: Profile) -> Uncertainty:
        """The estimate's covariance, with the slopes of this solver's effects."""
        own, surface = profile.estimate, self._surface(solver)
        slopes = own.information.mean_slopes
        if own.objective.surface.solver is not solver:
            with solver.blas_threads():
                point = surface.at(
                    found.free, Precision.of(solver).tolerance, own.point._replace(found=found)
                )
                slopes = measure(surface, point)[1].mean_slopes
        return Uncertainty(
            self.parameters, found.free, own.covariance, slopes @ surface.coordinates.jacobian(found.free)
        )

    def _approximated(
        self, solvers: list[Solver], profile: Profile | None, source: Source, wanted: Wanted
    ) -> Fit:
        solver, readout, notes = solvers[-1], self.readout, []
        rng = np.random.default_rng([self.model.seed, 1])
        relationships = np.full(len(self.design.pedigree), np.nan)
        if wanted.sd and solver.holds_genotypes:
            relationships = (
                solver.genomic.dense.diagonal if solver.genomic else 1 + self.design.pedigree.inbreeding
            )
        found, uncertainty = self._converged(solvers, profile), None
        thresholds = np.flatnonzero(
            sum(np.abs(forms).sum(axis=0) for forms in self.parameters.thresholds.values())
        )
        if profile and (wanted.focal or (wanted.sd and len(thresholds))):
            uncertainty = self._uncertainty(solver, found, profile)

        with solver.blas_threads():
            posterior = found.posterior
            if (wanted.sd or wanted.focal) and solver.holds_genotypes:
                posterior = posterior.exact()
                found = replace(found, posterior=posterior)
            variance = np.full(readout.matrix.shape[0], np.nan)
            if wanted.sd and not isinstance(posterior, ExactPosterior):
                variance, relationships, error = sampled_variances(posterior, readout, rng)
                notes.append(
                    f"SDs and reliabilities are approximate. They come from {SD_DRAWS} posterior draws, "
                    f"pooled with the pedigree model's; an SD's error is about {error:.1%}."
                )
            elif wanted.sd or self.model.categorical:  # probabilities need them, though only roughly
                variance = posterior.anchor.variances(readout.matrix, readout.shared)
                if wanted.sd and solver.has_sparse_tail:
                    notes.append(
                        "SDs and reliabilities are approximate, since too many sires and levels are "
                        f"crossed for a dense factor. What those add comes from {TAIL_DRAWS} posterior draws."
                    )
            threshold_sd = np.zeros(found.values.edges.shape)
            if uncertainty and len(thresholds):
                # The first threshold is the origin, so the fixed effects share the others' uncertainty.
                slopes = readout.matrix[readout.effect_rows] @ uncertainty.mean_slopes[:, thresholds]
                given = np.linalg.inv(np.linalg.pinv(uncertainty.covariance)[np.ix_(thresholds, thresholds)])
                variance[readout.effect_rows] += (slopes @ given * slopes).sum(axis=1)
                threshold_sd = self.parameters.values(np.sqrt(np.diag(uncertainty.covariance))).edges

            mean = readout.matrix @ posterior.mean
            solution = Solution(
                found.values, mean, variance, relationships, self._intervals(found, profile), threshold_sd
            )
            fit = summarise(self.design, self.parameters, readout, solution)
            draws = focal_draws(posterior, readout, wanted.focal, uncertainty, rng) if wanted.focal else []
            statistics = self._likelihood(found, profile, source) if wanted.sd else {}
            if wanted.sd and solver.genomic:
                fit = replace(fit, markers=back_solved(solver.genomic, readout, posterior, mean))
        return replace(fit, notes=fit.notes + notes, focal=draws, statistics=statistics)

    def _sampled(self, solvers: list[Solver], profile: Profile | None, source: Source, wanted: Wanted) -> Fit:
        from simlib.inference.mcmc.chains import fingerprint
        from simlib.inference.mcmc.hamiltonian import sample

        solver, found = solvers[-1], self._converged(solvers, profile)
        if source.is_joint or profile is None:
            data = self.dataset if solver.genomic else self.dataset.without_genotypes()
            key = fingerprint(data, self.model, *(wanted.focal or ()), self._start)
            fit = sample(
                self._surface(solver),
                found,
                profile,
                self.readout,
                self.quantities,
                wanted.sd,
                wanted.focal,
                wanted.checkpoint,
                key,
            )
            self._pedigree_sample = self._pedigree_sample if solver.genomic else fit
        else:
            state = wanted.checkpoint and wanted.checkpoint.with_stem(f"{wanted.checkpoint.stem}-pedigree")
            plain = self._plain
            first = plain._pedigree_sample or plain._sampled(
                plain._solvers(None, dense=True), profile, Source(True, ""), Wanted(False, checkpoint=state)
            )
            held = MixedModel(self.dataset, replace(self.model, variances=first.covariances))
            fit = held._sampled(*held._held(solver.genomic), Source(True, ""), wanted)
            fit = _with_variances_of(first, fit)
            if wanted.focal:
                rng, rows = np.random.default_rng([self.model.seed, 1]), self.readout.of_focal(*wanted.focal)
                errors, uncertainty = (
                    found.posterior.errors(rng, LANES),
                    self._uncertainty(solver, found, profile),
                )
                draws = with_uncertain_variances(fit.focal, found.posterior, errors, rows, uncertainty, rng)
                fit = replace(fit, focal=draws)
        if wanted.sd:
            posterior = found.posterior.exact()
            fit = replace(
                fit,
                statistics=self._likelihood(replace(found, posterior=posterior), profile, source)
                | fit.statistics,
            )
        return fit

    def _held(self, genomic: SingleStep | None) -> tuple[list[Solver], Profile | None]:
        solvers = self._solvers(genomic, dense=True)
        return solvers, self._joint_profile(solvers, Source(True, "")) if len(self.parameters) else None

    def _intervals(self, found: Approximation, profile: Profile | None) -> list[tuple[Quantity, Interval]]:
        if profile:
            return list(zip(self.quantities, profile.intervals, strict=True))
        return [(quantity, Interval(float(quantity.ratio.at(found.free)))) for quantity in self.quantities]

    def _likelihood(
        self, found: Approximation, profile: Profile | None, source: Source
    ) -> dict[str, float | str]:
        """At its top if this model's variances were estimated, and otherwise at the values that were held."""
        if found.posterior.equations.elimination.has_sparse_tail:
            return {}

        def at(point: Approximation, likelihood: Likelihood) -> float:
            pairs = PairTerm(likelihood).value(point) if self.model.categorical else 0
            return log_likelihood(point) + pairs + float(self.priors.flat_effects.value(point.free))

        value, statistics = at(found, self.likelihood), {}
        if profile and source.is_joint:
            value += profile.rise
        elif profile and not profile.estimate.objective.surface.solver.has_sparse_tail:
            own = profile.estimate.point.found
            statistics["pedigree_log_likelihood"] = (
                at(replace(own, posterior=own.posterior.exact()), self._plain.likelihood) + profile.rise
            )
        return {
            "log_likelihood": value,
            "aic": 2 * (len(self.parameters) - value),
            "likelihood": "EP" if self.model.categorical else "REML",
            "likelihood_is_estimated": "no" if isinstance(found.posterior, ExactPosterior) else "yes",
            **statistics,
        }

    def _extreme_note(self) -> list[str]:
        if not self.likelihood.extreme_levels:
            return []
        return [
            f"All records lie in one extreme category for {some(self.likelihood.extreme_levels, 10)}. "
            "Each such level has a normal prior around the overall incidence, "
            f"{EXTREME_PRIOR_SD:g} residual SD wide."
        ]


def _with_variances_of(first: Fit, fit: Fit) -> Fit:
    """A fit that held another's sampled variances, with their table and their chains."""
    assert first.diagnostics is not None and fit.diagnostics is not None
    traces = {name: trace for name, trace in first.traces.items() if name not in fit.traces}
    own = first.diagnostics[first.diagnostics["parameter"].isin(list(traces))]
    divergent = float(first.statistics["divergences"]) + float(fit.statistics["divergences"])
    return replace(
        fit,
        variances=first.variances,
        genetic_variances=first.genetic_variances,
        notes=list(dict.fromkeys([*first.notes, *fit.notes])),
        diagnostics=pd.concat([own, fit.diagnostics], ignore_index=True),
        traces=traces | fit.traces,
        statistics=fit.statistics | {"divergences": int(divergent)},
    )
