"""Single-step where only survivors are genotyped.

H reads the survivors' equal records as evidence that their genotypes make no difference, and so shrinks every
SNP effect. But a genotyped animal was bound to be a survivor: its record tells of its parents, and nothing of
its own calls. So the record goes to a stand-in, an ungenotyped full sib, as those of the dead do.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.pedigree import Pedigree
from simlib.models.coding import plain_codes, within
from simlib.models.spec import Model

RELATED = 0.5  # of the records, whose animal must have a known parent for the pedigree to say enough
_MOST_CASES = 0.2  # with more, the survivors' calls say so much that stand-ins lose more than they gain
_FEWEST_EXPECTED = 10  # cases among the genotyped animals, for their absence to be no chance
_LEFT = 0.1  # the share of those that may still be found, as when a few dead are sampled
_MARK = "stand-in\n"  # no identifier starts so


def with_stand_ins(dataset: Dataset, model: Model) -> Model:
    """The model, with the traits that need stand-ins settled. The papers' method has none."""
    if model.stand_ins is not None:
        return model
    is_default = model.genomic.frequencies == "base" and model.genomic.variances_from != "joint"
    wanted = is_default and not model.sire_model and model.method != "bayesa"
    traits = [a for a in model.categorical if wanted and _only_survivors_are_genotyped(dataset, model, a)]
    return replace(model, stand_ins=tuple(model.traits[a].name for a in traits))


def extended(pedigree: Pedigree, genotyped: np.ndarray) -> Pedigree:
    """The pedigree with stand-ins for these animals at its end.

    An animal with an unknown parent has none, since only its genotype can say what its family is.
    """
    own = pd.Index(pedigree.ids).get_indexer(genotyped)
    own = own[np.minimum(pedigree.sire, pedigree.dam)[own] >= len(pedigree.gamma)]
    rows = np.append(np.arange(len(pedigree)), own)
    generations = pedigree.parent_generations
    return replace(
        pedigree,
        ids=np.append(pedigree.ids, _MARK + pedigree.ids[own].astype(object)),
        sire=pedigree.sire[rows],
        dam=pedigree.dam[rows],
        parent_generations=generations[rows] if len(generations) else generations,
    )


def carriers(ids: pd.Index, animals: np.ndarray) -> np.ndarray:
    """For rows of an extended pedigree: each one's stand-in if it has one, and otherwise itself."""
    rows = ids.get_indexer(_MARK + ids.to_numpy(object)[animals])
    return np.where(rows >= 0, rows, animals)


def _only_survivors_are_genotyped(dataset: Dataset, model: Model, trait: int) -> bool:
    """Whether the genotyped animals nearly lack the cases that their fixed classes have."""
    name, pedigree, genotypes = model.traits[trait].name, dataset.pedigree, dataset.genotypes
    records = dataset.records[dataset.records[name].notna()]
    if pedigree is None or genotypes is None or records.empty:
        return False
    cases = 1.0 * (records[name] != records[name].mode()[0]).to_numpy()
    genotyped = records[model.id].isin(genotypes.ids).to_numpy()
    classes = [plain_codes(records, c) for c in model.fixed if trait in model.traits_of("fixed", c)]
    expected = (cases - within(cases, classes))[genotyped].sum()
    return bool(
        _FEWEST_EXPECTED <= expected <= _MOST_CASES * genotyped.sum()
        and cases[genotyped].sum() <= _LEFT * expected
        and records[model.id].isin(pedigree.ids[~pedigree.founders]).mean() >= RELATED
    )
