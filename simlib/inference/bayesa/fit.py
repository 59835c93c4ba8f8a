"""BayesA (Meuwissen et al. 2001) for one trait, and for two (Jia and Jannink 2012)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.inference.bayesa.markers import Markers
from simlib.inference.bayesa.relatives import Relatives
from simlib.inference.bayesa.sampler import BayesA
from simlib.inference.bayesa.terms import LIABILITY_PRIOR_SD
from simlib.inference.mcmc.chains import Posterior, fingerprint, run_chains
from simlib.inference.mcmc.summary import sampled_variances, with_chains
from simlib.inference.size import Size
from simlib.models.design import Design, animals_of
from simlib.models.fitted import Fit, FocalDraws
from simlib.models.parameters import Parameters, Values
from simlib.models.spec import Model
from simlib.models.tables import Solution, breeding_factor, summarise


def fit_bayesa(
    dataset: Dataset,
    model: Model,
    *,
    focal: np.ndarray | None = None,
    base: np.ndarray | None = None,
    checkpoint: Path | None = None,
) -> Fit:
    """Regress the genotyped animals' records on all SNP. Others get values through the pedigree.

    Breeding values are genotypes, less twice the allele frequencies, times `Fit.markers`. The genetic
    variance is their variance among the genotyped animals.
    """
    design, notes = _design(dataset, model)
    genotypes, traits = dataset.genotypes, design.traits
    assert genotypes is not None
    animals, snps = genotypes.shape
    Size(len(design.y), design.levels, animals, snps).require_memory(model, exact_sd=False)
    recorded, own = np.unique(design.terms[0].codes, return_inverse=True)
    markers = Markers(genotypes, recorded, np.bincount(own, design.weights))
    if not markers.cross.max() > 1e-9 * design.weights.sum():
        raise InputError("no SNP varies among the genotyped animals that have records")
    pedigree = animals_of(dataset, model)
    keep = focal is not None or len(pedigree) > animals
    sampler = BayesA(design, model, markers, keep)
    digest = fingerprint(dataset, model, keep) if checkpoint else ""
    posterior = run_chains(sampler, model.chains, model.seed, checkpoint=checkpoint, fingerprint=digest)

    relatives = Relatives(pedigree, genotypes.ids)
    draws = posterior.kept.reshape(len(posterior.kept), animals if keep else 0, traits)
    fit = with_chains(_summarise(sampler, posterior, relatives, draws), posterior)
    rows, factor = design.levels + markers.place, breeding_factor(model)
    effect, sd, mcse = (
        factor * x.reshape(-1, traits)[rows].T.ravel() for x in (posterior.mean, posterior.sd, posterior.mcse)
    )
    labels = {
        "trait": np.repeat([trait.name for trait in model.traits], snps),
        "snp": np.tile(genotypes.snps, traits),
    }
    focal_draws = None
    if focal is not None:
        rng = np.random.default_rng([model.seed, 1])
        values, means = relatives.draw(rng, draws[..., 0], fit.covariances["genetic"][0], focal, base)
        variance, df = values.var(axis=1).mean(), min(len(values), posterior.effective_size) - 1
        focal_draws = FocalDraws(factor * values, factor * means, factor**2 * float(variance), df)
    marker = {"marker": model.variances["marker"]} if "marker" in model.variances else {}
    return replace(
        fit,
        covariances=fit.covariances | marker,
        notes=[*notes, *sampler.priors.notes, *fit.notes],
        focal=focal_draws,
        markers=pd.DataFrame(labels | {"effect": effect, "sd": sd, "mcse": mcse}),
    )


def _design(dataset: Dataset, model: Model) -> tuple[Design, list[str]]:
    """The design of the genotyped animals' records, with animals in the order of the genotypes."""
    if dataset.genotypes is None:
        raise InputError("BayesA needs genotypes")
    kinds = [trait.kind for trait in model.traits]
    if "ordinal" in kinds or kinds.count("binary") > 1 or len(kinds) > 2:
        raise InputError(
            "BayesA fits one linear or binary trait, or two traits of which one at least is linear"
        )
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
    if "binary" in kinds:
        notes.append(f"Prior of each fixed effect on the liability: normal, with SD {LIABILITY_PRIOR_SD:g}.")
    if dataset.pedigree is not None and dataset.pedigree.groups:
        notes.append("BayesA fits no unknown-parent groups.")
    return Design.of(replace(dataset, records=records[genotyped], pedigree=None), model), notes


def _summarise(sampler: BayesA, posterior: Posterior, relatives: Relatives, draws: np.ndarray) -> Fit:
    """The tables that every method gives, with the whole pedigree in place of the genotyped animals."""
    design, model, animals = sampler.design, sampler.model, sampler.animals
    covariances, intervals = sampled_variances(posterior, sampler.parameters)

    edges = [animals, animals + len(design.fixed.labels), design.levels]
    (genomic, fixed, random, _), (genomic_sd, fixed_sd, random_sd, _) = (
        np.split(x.reshape(-1, design.traits), edges) for x in (posterior.mean, posterior.sd)
    )
    fixed = fixed + np.column_stack([block.offset for block in sampler.fixed])
    errors = relatives.errors(genomic_sd, draws, covariances[0].diagonal())
    diagonal = 1 + relatives.pedigree.inbreeding
    diagonal[relatives.genotyped] = np.maximum(
        sampler.markers.squares / sampler.markers.squares.mean(), 1e-12
    )
    values = Values(covariances, np.zeros(1))
    theta = np.vstack([fixed, relatives.extend(genomic), random])
    variances = np.vstack([fixed_sd, errors, random_sd]) ** 2
    solution = Solution(values, theta, variances, errors**2, diagonal, intervals, np.zeros(1))

    first, *rest = design.terms
    terms = [replace(first, levels=relatives.ids, codes=relatives.genotyped[first.codes])]
    terms += [replace(term, offset=term.offset + len(relatives.others)) for term in rest]
    whole = replace(design, pedigree=relatives.pedigree, terms=tuple(terms))
    held = Parameters(design, replace(model, variances=sampler.parameters.named(values), priors={}))
    return summarise(whole, held, [], solution)
