"""From users' files to a checked Dataset."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError, some
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.inference.size import Size
from simlib.io.genotypes import Admit, read_genotypes
from simlib.io.log import InputWarning, Log
from simlib.io.pedigree import read_pedigree, refuse_misspelt
from simlib.io.quality import FEWEST_SNPS, control_quality
from simlib.io.records import read_records
from simlib.io.snp_map import with_map
from simlib.io.tables.columns import Column, loose
from simlib.io.tables.sheets import Source, as_text
from simlib.models.base_populations import with_base_populations
from simlib.models.coding import parts_of
from simlib.models.parameters import check_given
from simlib.models.spec import DAM, Model
from simlib.options.declared import Options

Purpose = Literal["with SDs", "without SDs"] | None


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
    read = read_records(records, model, log, options.missing, _orders(records, options), split_by)
    recorded = read.frame[model.id].to_numpy(object)
    pedigree = load_pedigree(options, log, Path(read.name).name.lower().startswith("renf90"))
    genotypes = None

    def admit(genotyped: int, snps: int, unread: bool = True) -> None:
        if fit:
            size = Size(len(recorded), len(recorded if pedigree is None else pedigree), genotyped, snps)
            size.require_memory(model, fit == "with SDs" and not options.approximate_sd, unread)

    if pedigree is not None:
        if (recorded == "0").any():
            raise InputError(f"{read.name} has records of animal 0, but in a pedigree 0 means unknown")
        pedigree = _with_founders(pedigree, pd.unique(recorded), read.name, "recorded", log)
        if model.maternal in read.frame:
            dams = read.frame[model.maternal].astype(str).to_numpy(object)
            pedigree = _with_founders(pedigree, pd.unique(dams[dams != ""]), read.name, "a dam", log)
    elif (
        model.maternal
        or options.metafounders
        or any(name == DAM and name not in read.frame for name in model.random)
    ):
        raise InputError(
            "a maternal effect, metafounders, and dams that the records lack all need --pedigree"
        )
    if options.genotypes is not None:
        genotypes = load_genotypes(
            options.genotypes, options.map, log, model.id, options.missing_genotype, admit
        )
        name = label(options.genotypes)
        if pedigree is None:
            _refuse_strangers(genotypes.ids, recorded, name, read.name)
        else:
            _refuse_strangers(genotypes.ids, pedigree.ids, name, "the pedigree")
        genotypes = _controlled(genotypes, pedigree, options, log)
        if pedigree is not None:
            pedigree = _with_founders(pedigree, genotypes.ids, name, "genotyped", log)
        elif len(lacking := _absent(pd.unique(recorded), genotypes.ids)):
            log.found("animal", lacking, "taken as unrelated", "recorded, with neither genotype nor pedigree")
            log.warnings.append(
                f"Without genotype or pedigree, {some(lacking)} count as unrelated to all others."
            )
    elif pedigree is None:
        log.warnings.append("There is neither a pedigree nor genotypes, so the animals count as unrelated.")
    admit(*(genotypes.shape if genotypes else (0, 0)), unread=False)
    if pedigree is not None and options.metafounders:
        pedigree = _with_metafounders(pedigree, genotypes, options, log)
    dataset = Dataset(read.frame, pedigree, genotypes, read.categories)
    if fit and options.auto_groups and model.method != "bayesa":
        from simlib.inference.late_parents import with_late_parents

        dataset = with_late_parents(dataset, model)
    for trait, labels in read.categories.items():
        log.notes.append(f"Categories of {trait}, in increasing order of liability: {' < '.join(labels)}.")
    announce(log)
    return Inputs(dataset, model, log, _summary(dataset, model, read.name, options), read.extra, read.lines)


def load_pedigree(options: Options, log: Log, renumbered: bool = False) -> Pedigree | None:
    """The pedigree, if there is one."""
    if options.pedigree is None:
        return None
    layout = (options.id or "id", options.missing, options.groups, options.maternal_grandsires)
    return read_pedigree(options.pedigree, log, *layout, renumbered)


def load_genotypes(
    source: Source | Genotypes,
    snp_map: Source | None,
    log: Log,
    id: str,
    missing: Sequence[str],
    admit: Admit = lambda *_: None,
) -> Genotypes:
    """With their places, if there is a map."""
    genotypes = read_genotypes(source, log, id, missing, admit)
    return genotypes if snp_map is None else with_map(genotypes, snp_map, log)


def announce(log: Log, first: int = 0) -> None:
    """Warn now, before a long fit."""
    for text in log.warnings[first:]:
        warnings.warn(text, InputWarning, stacklevel=5)


def label(source: object) -> str:
    """What messages call an input."""
    if isinstance(source, Genotypes):
        return "the genotypes given"
    return "a data frame" if isinstance(source, pd.DataFrame) else str(source)


def _orders(records: Source, options: Options) -> dict[str, list[str]]:
    """An ordered Categorical of a data frame gives its own order of the categories."""
    orders: dict[str, list[str]] = {}
    for name, column in records.items() if isinstance(records, pd.DataFrame) else ():
        if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
            labels = [as_text(category) for category in column.dtype.categories]
            orders |= {t.name: labels for t in options.traits if loose(t.name) == loose(str(name))}
    return orders | options.orders


def _absent(ids: np.ndarray, known: np.ndarray) -> np.ndarray:
    return ids[~pd.Index(ids, object).isin(known)]


def _refuse_strangers(ids: np.ndarray, known: np.ndarray, name: str, other: str) -> None:
    if len(_absent(ids, known)) == len(ids):
        raise InputError(
            f"{name} and {other} share no identifier: the first has {some(ids, 3)}, "
            f"the second {some(known, 3)}. Identifiers are text, so 007 is not 7"
        )


def _with_founders(pedigree: Pedigree, ids: np.ndarray, name: str, role: str, log: Log) -> Pedigree:
    _refuse_strangers(ids, pedigree.ids, name, "the pedigree")
    new = _absent(ids, pedigree.ids)
    if grouped := [code for code in pedigree.groups if code in new]:
        raise InputError(f"{name}: {some(grouped)} is an unknown-parent group in the pedigree, not an animal")
    refuse_misspelt(new, pedigree.ids, name, log)
    log.found("animal", new, "added as a founder", f"{role}, without a pedigree row")
    if len(new):
        log.warnings.append(
            f"{name}: {len(new):,} of {len(ids):,} animals have no pedigree row, "
            f"and are added as founders: {some(new)}."
        )
    return pedigree.with_founders(new)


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
