"""The pedigree against the records: who is added to it, who is cut from it, and who has which dam."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.io.log import Log
from simlib.io.pedigree import PedigreeFile, PedigreeFormat, read_pedigree, refuse_misspelt
from simlib.io.pedigree_columns import NAME_THEM
from simlib.io.records import Records
from simlib.models.spec import DAM, Model
from simlib.options.files import FileOptions

_FEW_RELATED, _FEWEST_ANIMALS = 0.05, 5  # the share of the recorded animals, and how many it takes to judge


def load_pedigree(
    options: FileOptions,
    id: str,
    log: Log,
    recorded: Sequence[str] | np.ndarray = (),
    renumbered: bool = False,
) -> PedigreeFile | None:
    """The pedigree, if there is one."""
    if options.pedigree is None:
        return None
    format = PedigreeFormat(
        id,
        options.pedigree_columns,
        options.missing,
        options.groups,
        maternal_grandsires=options.maternal_grandsires,
        renumbered=renumbered,
        known=recorded,
    )
    return read_pedigree(options.pedigree, log, format)


def absent(ids: np.ndarray, known: np.ndarray) -> np.ndarray:
    return ids[~pd.Index(ids, object).isin(known)]


def refuse_strangers(ids: np.ndarray, known: np.ndarray, name: str, other: str) -> None:
    if len(absent(ids, known)) == len(ids):
        raise InputError(
            f"{name} and {other} share no identifier: the first has {some(ids, 3)}, "
            f"the second {some(known, 3)}. Identifiers are text, so 007 is not 7"
        )


def with_founders(
    pedigree: Pedigree, ids: np.ndarray, name: str, role: str, options: FileOptions, log: Log
) -> Pedigree:
    """With those of the animals that it lacks."""
    new = absent(ids, pedigree.ids)
    if len(new) == len(ids):
        refuse_strangers(ids, pedigree.ids, name, "the pedigree")
    for codes, meaning in (
        (pedigree.groups, "an unknown-parent group in the pedigree"),
        (options.missing, "a code of --missing"),
    ):
        if wrong := [code for code in codes if code in new]:
            raise InputError(f"{name}: {some(wrong)} is {meaning}, not an animal")
    refuse_misspelt(new, pedigree.ids, name, log)
    log.found("animal", new, "added as a founder", f"{role}, without a pedigree row")
    if len(new):
        log.warnings.append(
            f"{name}: {len(new):,} of {len(ids):,} animals have no pedigree row, and are added as "
            f"founders: {some(new)}."
        )
    return pedigree.with_founders(new)


def with_recorded(
    file: PedigreeFile, read: Records, model: Model, options: FileOptions, log: Log
) -> Pedigree:
    """With the recorded animals and their dams, once it is seen to be theirs."""
    recorded = pd.unique(read.frame[model.id].to_numpy(object))
    if (recorded == "0").any():
        raise InputError(f"{read.name} has records of animal 0, but in a pedigree 0 means unknown")
    pedigree = with_founders(file.pedigree, recorded, read.name, "recorded", options, log)
    _judge_links(file, pedigree, recorded, options, log)
    if len(dams := _named_dams(read.frame, file.fosters, model)):
        pedigree = with_founders(pedigree, dams, read.name, "a dam", options, log)
    return pedigree


def _judge_links(
    file: PedigreeFile, pedigree: Pedigree, recorded: np.ndarray, options: FileOptions, log: Log
) -> None:
    """Hardly any recorded animal has a parent if columns are misread, or the files' names differ."""
    rows = pd.Index(pedigree.ids, object).get_indexer(recorded)
    linked = np.count_nonzero((pedigree.sire[rows] != -1) | (pedigree.dam[rows] != -1))
    if len(rows) < _FEWEST_ANIMALS or linked >= _FEW_RELATED * len(rows):
        return
    problem = f"the pedigree gives a parent to only {linked:,} of the {len(rows):,} recorded animals"
    if not file.is_named and pedigree.relates_animals:
        raise InputError(
            f"{problem}. Its first three columns were taken for animal, sire and dam. {NAME_THEM}"
        )
    if np.mean(rows >= len(file.pedigree)) > 0.5 and options.genotypes is None:
        raise InputError(
            f"{problem}, and most of them are not in it: "
            f"the records have {some(recorded[rows >= len(file.pedigree)], 3)}, "
            f"and it has {some(file.pedigree.ids[::-1], 3)}. If they are founders, give them rows"
        )
    if options.genotypes is None:
        log.warnings.append(f"{problem.capitalize()}.")


def _named_dams(records: pd.DataFrame, fosters: pd.Series, model: Model) -> np.ndarray:
    """Those that have a maternal effect by the records' own column, or as foster dams."""
    if not model.maternal:
        return np.empty(0, object)
    dams = (
        records[model.maternal].astype(str) if model.maternal in records else records[model.id].map(fosters)
    )
    return pd.unique(dams[dams.notna() & (dams != "")].to_numpy(object))


def cut_to_depth(
    pedigree: Pedigree,
    read: Records,
    genotypes: Genotypes | None,
    model: Model,
    fosters: pd.Series,
    options: FileOptions,
    log: Log,
) -> Pedigree:
    if options.pedigree_depth is None:
        return pedigree
    recorded = read.listed if options.keep_unrecorded else read.frame[model.id].to_numpy(object)
    seeds = [recorded, _named_dams(read.frame, fosters, model), *([genotypes.ids] if genotypes else [])]
    rows = np.flatnonzero(pd.Index(pedigree.ids, object).isin(np.concatenate(seeds)))
    kept = pedigree.pruned(rows, options.pedigree_depth)
    reason = f"no ancestor of a recorded or genotyped animal within {options.pedigree_depth} generations"
    log.found("animal", absent(pedigree.ids, kept.ids), "dropped", reason)
    return kept


def with_mothers(
    records: pd.DataFrame,
    pedigree: Pedigree,
    fosters: pd.Series,
    model: Model,
    options: FileOptions,
    log: Log,
) -> tuple[pd.DataFrame, Pedigree]:
    """With any foster dams and phantom dams in the records, and the latter in the pedigree too."""
    named = {part for name in (*model.random, model.maternal or "") for part in name.split(":")}
    columns = named & {DAM, model.maternal}
    if not columns or pedigree.maternal_grandsires or not (options.phantom_dams or len(fosters)):
        return records, pedigree
    animals = records[model.id]
    given = {
        name: records[name].astype(str) if name in records else animals.map(fosters).astype(object).fillna("")
        for name in columns
    }
    if options.phantom_dams:
        rows = pd.Index(pedigree.ids, object).get_indexer(animals)
        rows = np.unique(
            rows[np.any([dams == "" for dams in given.values()], axis=0) & (pedigree.dam[rows] < 0)]
        )
        names = "dam of " + pedigree.ids[rows].astype(object)
        if taken := set(names) & set(pedigree.ids):
            raise InputError(f"--phantom-dams needs the name {taken.pop()!r}, which an animal has")
        log.found("animal", names, "added as a founder", "the unknown dam of a recorded animal")
        pedigree = pedigree.with_dams_for(rows, names)
    own = pd.Series(np.where(pedigree.dam >= 0, pedigree.ids[pedigree.dam.clip(0)], ""), pedigree.ids)
    filled = {
        name: dams.mask(dams == "", animals.map(own)) if options.phantom_dams or name not in records else dams
        for name, dams in given.items()
    }
    return records.assign(**filled), pedigree
