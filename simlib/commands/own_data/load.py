"""From users' files to a checked Dataset."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from simlib.commands.own_data import relatives
from simlib.commands.own_data.relatives import load_pedigree
from simlib.dataset import Dataset
from simlib.errors import InputError, some
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.inference.size import Size
from simlib.io.genotypes.plink import Admit
from simlib.io.genotypes.read import GenotypeFormat, label, read_genotypes
from simlib.io.log import InputWarning, Log
from simlib.io.quality import FEWEST_SNPS, control_quality
from simlib.io.records import Records, read_records
from simlib.io.tables.columns import Column, loose
from simlib.io.tables.sheets import Source, as_text
from simlib.models.base_populations import with_base_populations
from simlib.models.coding import parts_of
from simlib.models.parameters import check_given
from simlib.models.spec import DAM, Model
from simlib.options.declared import Options
from simlib.options.files import FileOptions
from simlib.options.keywords import several

Purpose = Literal["with SDs", "without SDs", "for export"] | None


@dataclass(frozen=True, eq=False)
class Inputs:
    """A data set, the model that it was read for, what reading showed, and each record's line."""

    dataset: Dataset
    model: Model
    log: Log
    summary: pd.DataFrame
    split_column: Column | None
    lines: np.ndarray


def load(records: Source, options: Options, split_by: str | None = None, fit: Purpose = None) -> Inputs:
    """Read and check everything. What needs the user's eye is also issued as an InputWarning.

    A `fit` of that kind which cannot have its memory is refused as soon as its size is known.
    """
    model, log = options.model(), Log()
    if model.method != "bayesa":
        check_given(model)
    read = _records(records, model, options, _orders(records, options), split_by, log)
    frame, recorded = read.frame, read.frame[model.id].to_numpy(object)
    file = load_pedigree(options, model.id, log, recorded, Path(read.name).name.lower().startswith("renf90"))
    pedigree, genotypes = file.pedigree if file else None, None

    def admit(genotyped: int, snps: int, unread: bool = True) -> None:
        if fit and fit != "for export":
            size = Size(len(recorded), len(recorded if pedigree is None else pedigree), genotyped, snps)
            size.require_memory(model, fit == "with SDs" and not options.approximate_sd, unread)

    if file is not None:
        pedigree = relatives.with_recorded(file, read, model, options, log)
    elif (
        model.maternal
        or options.metafounders
        or any(name == DAM and name not in frame for name in model.random)
    ):
        raise InputError(
            "a maternal effect, metafounders, and dams that the records lack all need --pedigree"
        )
    if options.genotypes is not None:
        known, name = recorded if pedigree is None else pedigree.ids, label(options.genotypes)
        genotypes = _genotypes(options, model.id, known, admit, log)
        relatives.refuse_strangers(
            genotypes.ids, known, name, read.name if pedigree is None else "the pedigree"
        )
    if file is not None and pedigree is not None:
        pedigree = relatives.cut_to_depth(pedigree, read, genotypes, model, file.fosters, options, log)
    if genotypes is not None:
        genotypes = _controlled(genotypes, pedigree, options, log)
        if count := int(genotypes.tallies[:, MISSING].sum()):
            calls = len(genotypes) * len(genotypes.snps)
            log.notes.append(
                f"{count:,} of {calls:,} calls ({count / calls:.2%}) are missing, and count as "
                "their SNP's mean."
            )
        if pedigree is not None:
            pedigree = relatives.with_founders(pedigree, genotypes.ids, name, "genotyped", options, log)
        elif len(lacking := relatives.absent(pd.unique(recorded), genotypes.ids)):
            log.found("animal", lacking, "taken as unrelated", "recorded, with neither genotype nor pedigree")
            log.warnings.append(
                f"Without genotype or pedigree, {some(lacking)} count as unrelated to all others."
            )
    elif pedigree is None:
        log.warnings.append("There is neither a pedigree nor genotypes, so the animals count as unrelated.")
    if file is not None and pedigree is not None:
        frame, pedigree = relatives.with_mothers(frame, pedigree, file.fosters, model, options, log)
    admit(*(genotypes.shape if genotypes else (0, 0)), unread=False)
    if pedigree is not None and options.metafounders:
        pedigree = _with_metafounders(pedigree, genotypes, options, log)
    dataset = Dataset(frame, pedigree, genotypes, read.categories)
    if fit and options.auto_groups and model.method != "bayesa":
        from simlib.inference.late_parents import with_late_parents

        dataset = with_late_parents(dataset, model)
    for trait, labels in read.categories.items():
        log.notes.append(f"Categories of {trait}, in increasing order of liability: {' < '.join(labels)}.")
    announce(log)
    return Inputs(dataset, model, log, _summary(dataset, model, read.name, options), read.extra, read.lines)


def _records(
    source: Source,
    model: Model,
    options: FileOptions,
    orders: dict[str, list[str]],
    extra: str | None,
    log: Log,
) -> Records:
    return read_records(source, model, log, options.missing, orders, extra, keep_copies=options.blupf90_rules)


def _genotypes(options: FileOptions, id: str, known: np.ndarray, admit: Admit, log: Log) -> Genotypes:
    chromosomes = options.sex_chromosomes, options.exclude_chromosome
    format = GenotypeFormat(id, options.missing_genotype, several(options.map), *chromosomes, known, admit)
    return read_genotypes(several(options.genotypes), log, format)


def announce(log: Log, first: int = 0) -> None:
    """Warn now, before a long fit."""
    for text in log.warnings[first:]:
        warnings.warn(text, InputWarning, stacklevel=5)


def _orders(records: Source, options: Options) -> dict[str, list[str]]:
    """An ordered Categorical of a data frame gives its own order of the categories."""
    orders: dict[str, list[str]] = {}
    for name, column in records.items() if isinstance(records, pd.DataFrame) else ():
        if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
            labels = [as_text(category) for category in column.dtype.categories]
            orders |= {t.name: labels for t in options.traits if loose(t.name) == loose(str(name))}
    return orders | options.orders


def _with_metafounders(
    pedigree: Pedigree, genotypes: Genotypes | None, options: Options, log: Log
) -> Pedigree:
    given = options.gamma_entries
    pedigree, names = with_base_populations(pedigree, genotypes, given)
    gamma = pedigree.gamma
    entries = ",".join(f"{value:.4g}" for value in gamma[np.triu_indices(len(gamma))])
    log.notes.append(
        f"The metafounders are {names}, with gamma {entries} ({'given' if given else 'from the genotypes'}). "
        f"Genetic variances are on their scale: times {pedigree.founder_variance:.4g}, they are those among "
        "founders, which the heritability uses."
    )
    return pedigree


def _controlled(genotypes: Genotypes, pedigree: Pedigree | None, options: Options, log: Log) -> Genotypes:
    if (limits := options.quality_limits) is None:
        if not genotypes.tallies[:, :3].any():
            raise InputError(f"{label(options.genotypes)} has only missing calls")
        log.notes.append("Genotype quality control is off.")
        return genotypes
    passed, findings = control_quality(genotypes, pedigree, limits)
    log.rows += findings.itertuples(index=False, name=None)
    log.notes.append(
        f"Quality control kept {len(passed.snps):,} of {len(genotypes.snps):,} SNP and {len(passed):,} of "
        f"{len(genotypes):,} genotypes. Limits: call rate {limits.call_rate:g} for SNP and "
        f"{limits.animal_call_rate:g} for animals, minor allele frequency {limits.maf:g}, distance from "
        f"Hardy-Weinberg {limits.hwe:g}, conflicts {limits.conflicts:g}, duplicates {limits.duplicates:g}."
    )
    if len(passed.snps) < FEWEST_SNPS:
        log.notes.append(f"With fewer than {FEWEST_SNPS} SNP, conflicts and duplicates cannot be judged.")
    for reason, rows in findings[findings["kind"] == "animal"].groupby("reason", sort=False):
        dropped = rows["id"][rows["action"] == "dropped"].to_numpy()
        if len(dropped):
            log.warnings.append(f"Genotypes dropped for {reason}: {some(dropped)}.")
    return passed


def _summary(dataset: Dataset, model: Model, name: str, options: Options) -> pd.DataFrame:
    records, pedigree, genotypes = dataset.records, dataset.pedigree, dataset.genotypes
    whose = "sires" if model.sire_model else "animals"
    rows = [("records", f"{len(records):,}, on {records[model.id].nunique():,} {whose}, from {name}")]
    for trait in model.traits:
        y = records[trait.name].dropna()
        if labels := dataset.categories.get(trait.name):
            copies = records[model.weight][y.index] if model.weight else None
            shares = np.average(y.to_numpy()[:, None] == np.arange(len(labels)), 0, copies)
            text = " < ".join(f"{label} ({shares[k]:.1%})" for k, label in enumerate(labels))
        else:
            text = f"mean {y.mean():.4g}, SD {y.std():.4g}, from {y.min():g} to {y.max():g}"
        rows.append((f"{trait.kind} trait {trait.name}", f"{len(y):,} values: {text}"))
    for kind, names in (("fixed", model.fixed), ("random", model.random)):
        for name in (
            name for name in names if name in records or all(part in records for part in name.split(":"))
        ):
            levels = len(records[parts_of(name, records)].replace("", np.nan).dropna().drop_duplicates())
            rows.append((f"{kind} effect {name}", f"{levels:,} levels"))
    for kind, names in (("covariate", model.covariates), ("weight", (model.weight,) if model.weight else ())):
        for name in names:
            numbers = records[name if name in records else name.split(":")[0]]
            rows.append((f"{kind} {name}", f"from {numbers.min():g} to {numbers.max():g}"))
    if pedigree is not None:
        third = "maternal grandsire" if pedigree.maternal_grandsires else "dam"
        sires, dams = (pedigree.sire >= 0).sum(), (pedigree.dam >= 0).sum()
        counts = f"{len(pedigree):,} animals ({sires:,} with a known sire, {dams:,} with a known {third})"
        rows.append(("pedigree", f"{counts}, from {label(options.pedigree)}"))
    if genotypes is not None:
        counts = f"{len(genotypes):,} animals at {len(genotypes.snps):,} SNP"
        rows.append(("genotypes", f"{counts}, from {label(options.genotypes)}"))
    return pd.DataFrame(rows, columns=["input", "as read"])
