"""The `predict` verb: new animals, from a saved fit."""

from pathlib import Path

import numpy as np
import pandas as pd

from simlib.commands.own_data.load import announce
from simlib.commands.own_data.results import PredictionResult
from simlib.commands.own_data.verb_options import PredictOptions
from simlib.errors import InputError, some
from simlib.genetics.alignment import LEAST_SHARE, align, genomic_values
from simlib.genetics.pedigree import Pedigree
from simlib.io.genotypes.read import GenotypeFormat, label, read_genotypes
from simlib.io.log import Log
from simlib.io.pedigree import PedigreeFormat, read_pedigree, refuse_misspelt
from simlib.models import new_animals
from simlib.models.saved import FittedModel
from simlib.options.keywords import several, verb


@verb(PredictOptions)
def predict(options: PredictOptions) -> PredictionResult:
    """Predict new animals from their genotypes, their parents or both, on the base of a fit.

    `model` may also be the `model` of a result of `fit`, whose method `predict` passes it for you.

    Examples
    --------
    >>> import pandas as pd, simlib
    >>> flock = simlib.simulate("demo", settings={"breeding.dams": 100, "genome.snps": 500})
    >>> result = simlib.fit(flock.records, pedigree=flock.pedigree, id="id", trait="y:binary")
    >>> mating = pd.DataFrame({"id": ["chick"], "sire": ["500"], "dam": ["501"]})
    >>> result.predict(pedigree=mating).breeding_values[["id", "predicted_from"]]
          id predicted_from
    0  chick        parents
    """
    if options.genotypes is None and options.pedigree is None:
        raise InputError("give the new animals' --genotypes, their --pedigree, or both")
    sources = (options.model, options.pedigree, *several(options.genotypes), *several(options.map))
    log = Log()
    folder = PredictionResult.folder(options.out, sources)
    model = options.model if isinstance(options.model, FittedModel) else FittedModel.load(Path(options.model))
    pedigree = model.pedigree if options.pedigree is None else _pedigree(model, options, log)

    ids, usable, genomic = np.empty(0, object), np.empty(0, bool), np.empty((0, len(model.merits)))
    if options.genotypes is not None:
        ids, usable, genomic = _genomic(model, options, pedigree.ids, log)
        strangers = ids[usable & ~pd.Index(ids).isin(pedigree.ids)]
        refuse_misspelt(strangers, pedigree.ids, label(options.genotypes), log)
        pedigree = pedigree.with_founders(strangers)
    rows = pd.Index(pedigree.ids).get_indexer(ids)
    ebv = new_animals.predicted(model, pedigree, rows[usable], genomic[usable])

    has_parent, has_calls = ~pedigree.founders, np.isin(np.arange(len(pedigree)), rows[usable])
    is_new, is_based = np.arange(len(pedigree)) >= len(model.pedigree), has_parent | has_calls
    if len(blank := pedigree.ids[is_new & ~is_based]):
        log.found("animal", blank, "taken as an unknown parent", "not in the fit, with no genotype or parent")
        log.warnings.append(f"Nothing is known of {some(blank)}, so they count as unknown parents.")
    shown = np.flatnonzero(has_calls | (is_new & is_based))
    if not len(shown):
        raise InputError(
            "there is no new animal to predict: each is in the fit, or has neither calls nor parents"
        )
    basis = np.select([has_calls & has_parent, has_calls], ["genotypes and parents", "genotypes"], "parents")
    table = new_animals.breeding_values(model, pedigree, ebv, shown)
    table["predicted_from"] = np.tile(basis[shown], len(model.merits))
    announce(log)
    result = PredictionResult(breeding_values=table, checks=log.findings, notes=log.notes, sources=sources)
    return result.written(folder)


def _pedigree(model: FittedModel, options: PredictOptions, log: Log) -> Pedigree:
    assert options.pedigree is not None
    fitted, own, given = model.pedigree, Log(), model.description["options"]
    groups = [*fitted.groups, *fitted.ids[: len(fitted.gamma)]]
    format = PedigreeFormat(
        given["id"],
        options.pedigree_columns,
        given["missing"],
        (),
        groups,
        fitted.maternal_grandsires,
        known=fitted.ids,
    )
    new = read_pedigree(options.pedigree, own, format).pedigree
    # Parents need no row of their own here, since the fit has them.
    log.rows += [row for row in own.rows if row[2] != "added as a founder"]
    log.notes, log.warnings = own.notes, own.warnings
    strangers = new.ids[new.founders & ~pd.Index(new.ids).isin(fitted.ids)]
    refuse_misspelt(strangers, fitted.ids, label(options.pedigree), log)
    if unknown := [name for name in new.groups if name not in groups]:
        log.warnings.append(
            f"The fit has no unknown-parent group {some(unknown)}, so those parents are unknown."
        )
    return new_animals.joined(fitted, new)


def _genomic(
    model: FittedModel, options: PredictOptions, known: np.ndarray, log: Log
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The genotyped animals, which of them have enough calls, and the SNP part of their breeding values."""
    assert options.genotypes is not None
    if (markers := model.markers) is None:
        raise InputError("the fit had no genotypes, so it can predict only from --pedigree")
    id, snps = model.description["options"]["id"], markers.snps
    # The fit has chosen the SNP, so no chromosome is left out here.
    format = GenotypeFormat(
        id, options.missing_genotype, several(options.map), sex_chromosomes=True, known=known
    )
    genotypes = read_genotypes(several(options.genotypes), log, format)
    alignment = align(snps, markers.read, genotypes, label(options.genotypes))
    values, called = genomic_values(genotypes, alignment, snps["frequency"].to_numpy(), markers.effects)
    found = alignment.columns >= 0
    absent, usable = ~found & ~alignment.clashes, called >= LEAST_SHARE
    log.found("snp", snps["snp"][absent], "taken at the fit's mean", "not among the new genotypes")
    log.found(
        "snp", snps["snp"][alignment.clashes], "taken at the fit's mean", "other alleles than in the fit"
    )
    rates = [f"{share:.3f}" for share in called[~usable]]
    log.found("genotype", genotypes.ids[~usable], "dropped", "low call rate", rates)
    if not usable.all():
        log.warnings.append(f"Genotypes dropped for low call rate: {some(genotypes.ids[~usable])}.")
    log.notes.append(
        f"The new genotypes have {found.sum():,} of the fit's {len(snps):,} SNP, and count the other "
        f"allele at {alignment.flipped[found].sum():,}. "
        f"Of all calls, {1 - called.mean():.2%} are missing and count as the fit's mean."
    )
    return genotypes.ids, usable, values
