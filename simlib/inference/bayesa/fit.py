"""BayesA (Meuwissen et al. 2001) for one trait, and for two (Jia and Jannink 2012)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.partition import Partition
from simlib.inference.bayesa.markers import Markers
from simlib.inference.bayesa.relatives import Relatives
from simlib.inference.bayesa.sampler import BayesA
from simlib.inference.bayesa.terms import LIABILITY_PRIOR_SD
from simlib.inference.focal import Focal
from simlib.inference.mcmc.chains import Posterior, fingerprint, run_chains
from simlib.inference.mcmc.summary import sampled_variances, with_chains
from simlib.inference.size import Size
from simlib.models.design import Design, animals_of
from simlib.models.fitted import Fit, FocalDraws
from simlib.models.saved import MarkerEffects
from simlib.models.spec import GENETIC, MARKER, Model
from simlib.models.tables import Solution, summarise


def fit_bayesa(
    dataset: Dataset,
    model: Model,
    *,
    focal: Focal | None = None,
    checkpoint: Path | None = None,
) -> Fit:
    """Regress the genotyped animals' records on all SNP. Others get values through the pedigree.

    Breeding values are genotypes, less twice the allele frequencies, times `Fit.markers`. The genetic
    variance is their variance among the genotyped animals.
    """
    design, notes = _design(dataset, replace(model, method="bayesa"))
    model, genotypes, traits = design.model, dataset.genotypes, design.traits
    assert genotypes is not None
    animals, snps = genotypes.shape
    Size(len(design.y), design.size // traits, animals, snps).require_memory(model, exact_sd=False)
    rows = pd.Index(genotypes.ids).get_indexer(design.records[model.id])
    recorded, own = np.unique(rows, return_inverse=True)
    markers = Markers(genotypes, recorded, np.bincount(own, design.weights))
    if not markers.cross.max() > 1e-9 * design.weights.sum():
        raise InputError("no SNP varies among the genotyped animals that have records")
    keep = focal is not None or len(design.pedigree) > animals or bool(model.index)
    sampler = BayesA(design, markers, own, keep)
    digest = fingerprint(dataset, model, keep) if checkpoint else ""
    posterior = run_chains(sampler, model.chains, model.seed, checkpoint=checkpoint, fingerprint=digest)

    relatives, readout = Relatives(Partition(design.pedigree, genotypes.ids)), sampler.readout
    weights = np.array([merit.weights for merit in readout.merits]).T
    draws = posterior.kept.reshape(len(posterior.kept), animals if keep else 0, traits) @ weights
    fit = with_chains(_summarise(sampler, posterior, relatives, draws), posterior)
    effect, sd, mcse = (
        x[-markers.size * traits :].reshape(-1, traits)[markers.place] @ weights
        for x in (posterior.mean, posterior.sd, posterior.mcse)
    )
    sd[:, traits:] = mcse[:, traits:] = np.nan  # an index's would need the traits' covariances
    rest = np.zeros((len(design.pedigree) + 1, len(readout.merits)))
    focal_draws, rng = [], np.random.default_rng([model.seed, 1])
    if focal:
        for k, variance in enumerate(fit.genetic_variances):
            values, means = relatives.draw(rng, draws[..., k], variance.estimate, focal)
            df = min(len(values), posterior.effective_size) - 1
            focal_draws.append(FocalDraws(values, means, float(values.var(axis=1).mean()), df))
    marker = {MARKER: model.variances[MARKER]} if MARKER in model.variances else {}
    return replace(
        fit,
        covariances=fit.covariances | marker,
        notes=[*notes, *sampler.priors.notes, *fit.notes],
        statistics={"records": len(design.y), "route": "Gibbs sampling"},
        focal=focal_draws,
        markers=MarkerEffects(genotypes.snp_table(), genotypes.snps_read, effect, sd, rest),
        marker_errors=mcse,
    )


def _design(dataset: Dataset, model: Model) -> tuple[Design, list[str]]:
    """The design of the genotyped animals' records."""
    if dataset.genotypes is None:
        raise InputError("BayesA needs genotypes")
    pedigree = animals_of(dataset, model)
    if len(pedigree.gamma):
        raise InputError("BayesA cannot fit metafounders; --method ep and --method mcmc can")
    records, names = dataset.records, [trait.name for trait in model.traits]
    genotyped = records[model.id].isin(dataset.genotypes.ids)
    if not genotyped.any():
        raise InputError("BayesA needs genotyped animals with records, and there is none")
    notes = ["The genetic variance is that of the genomic values among the genotyped animals."]
    if lost := int((~genotyped & records[names].notna().any(axis=1)).sum()):
        notes.append(
            f"BayesA cannot use the {lost:,} records of animals without genotypes; single-step does."
        )
    if dataset.pedigree is not None and len(dataset.pedigree) > len(dataset.genotypes):
        notes.append("Animals without genotypes are predicted from their genotyped relatives alone.")
    if model.categorical:
        notes.append(f"Prior of each fixed effect on the liability: normal, with SD {LIABILITY_PRIOR_SD:g}.")
    if dataset.pedigree is not None and dataset.pedigree.groups:
        notes.append("BayesA fits no unknown-parent groups.")
    plain = replace(pedigree, sire=pedigree.sire.clip(-1), dam=pedigree.dam.clip(-1), groups=())
    return Design(replace(dataset, records=records[genotyped], pedigree=plain), model), notes


def _summarise(sampler: BayesA, posterior: Posterior, relatives: Relatives, draws: np.ndarray) -> Fit:
    """The tables that every method gives. `draws` are of the genotyped animals' merits."""
    design, readout, parameters = sampler.design, sampler.readout, sampler.parameters
    covariances, intervals = sampled_variances(posterior, sampler.quantities)
    weights = np.array([merit.weights for merit in readout.merits]).T
    edges = np.cumsum([sampler.animals * design.traits, len(readout.effects)])
    genomic, effects, _ = np.split(posterior.mean, edges)
    genomic_sd, effects_sd, _ = np.split(posterior.sd, edges)
    sd = design.model.breeding_factor * genomic_sd.reshape(-1, design.traits)
    if design.model.index:
        sd = np.column_stack([sd, draws[..., -1].std(axis=0)])
    errors = relatives.errors(sd, draws, np.diag(weights.T @ covariances[GENETIC] @ weights))
    ebv = relatives.extend(genomic.reshape(-1, design.traits) @ weights)

    diagonal, squares = 1 + design.pedigree.inbreeding, sampler.markers.squares
    diagonal[relatives.genotyped] = np.maximum(squares / squares.mean(), 1e-12)
    values = parameters.values(parameters.free_entries(covariances))
    mean, variance = np.append(ebv.T, effects + sampler.offsets()), np.append(errors.T, effects_sd) ** 2
    return summarise(
        design,
        parameters,
        readout,
        Solution(values, mean, variance, diagonal, intervals, np.zeros(values.edges.shape)),
    )
