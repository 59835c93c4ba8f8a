"""Another program's partial and whole EBV, as an evaluation."""

from pathlib import Path

import numpy as np
import pandas as pd

from simlib.commands.own_data.split import listed_animals
from simlib.commands.own_data.verb_options import ValidateOptions
from simlib.errors import InputError, some
from simlib.genetics.pedigree import Pedigree
from simlib.io.blupf90.solutions import Wanted, refuse_other_numbering
from simlib.io.log import Log
from simlib.io.solutions import BREEDING_VALUE_NAMES, read_ebv
from simlib.io.tables.sheets import Source
from simlib.validation.evaluation import Evaluation, from_solutions


def external_evaluation(
    sources: tuple[Source, Source],
    animals: np.ndarray | None,
    pedigree: Pedigree | None,
    options: ValidateOptions,
    log: Log,
) -> Evaluation:
    """The animals that both files have, matched by name."""
    trait, id = options.traits[0].name if options.trait else None, str(options.id or "id")
    keys = (Path(options.renadd[0]), Path(options.renadd[-1])) if options.renadd else (None, None)
    wanted = [Wanted(trait, options.effect, key, pedigree.ids if pedigree else None) for key in keys]
    (partial, first), (whole, second) = (
        read_ebv(source, log, id, own) for source, own in zip(sources, wanted, strict=True)
    )
    ids = whole.index[whole.index.isin(partial.index)]
    if ids.empty:
        raise InputError(
            f"--partial ({some(partial.index, 3)}) and --whole ({some(whole.index, 3)}) share no identifier"
        )
    if animals is None:
        animals = listed_animals(options.focal, log, id, partial.index.union(whole.index).to_numpy())
    for name, known in (("--partial", partial.index), ("--whole", whole.index)):
        if len(lacking := animals[~pd.Index(animals).isin(known)]):
            advice = "Keep them in the pedigree of both runs (PED_DEPTH 0 in RENUMF90)"
            raise InputError(f"{name} has no EBV for the focal animals {some(lacking)}. {advice}")
    if pedigree is not None and len(lacking := animals[~pd.Index(animals).isin(pedigree.ids)]):
        raise InputError(f"the pedigree lacks the focal animals {some(lacking)}")
    refuse_other_numbering((partial, whole), [first, second], animals)
    if partial[animals].equals(whole[animals]):
        raise InputError(
            "--partial and --whole give the focal animals the same EBV; are they one evaluation?"
        )
    log.found("animal", partial.index.symmetric_difference(whole.index), "dropped", "an EBV in only one file")
    if pedigree is not None:
        log.found("animal", ids[~ids.isin(pedigree.ids)], "dropped", "an EBV, but no pedigree row")
        ids = ids[ids.isin(pedigree.ids)]
    variance = options.variances.get("genetic", (None,))[0]
    if variance is not None and not variance > 0:
        raise InputError("--variance genetic= must be positive")
    if variance is not None and options.sire_model and whole.name in BREEDING_VALUE_NAMES:
        variance *= 4
        log.notes.append("The files hold breeding values, whose variance is four times the sire variance.")
    log.notes.append("The EBV are another program's. Intervals need a fit's posterior, so there are none.")
    if variance is None:
        log.notes.append("For an accuracy, give the variance behind these EBV: --variance genetic=VALUE.")
    if pedigree is None:
        log.notes.append(
            "Without --pedigree, the base is all other animals, and focal ones count as unrelated."
        )
    ebv = (partial[ids].to_numpy(), whole[ids].to_numpy())
    return from_solutions("external", ids.to_numpy(object), *ebv, animals, pedigree, variance)
