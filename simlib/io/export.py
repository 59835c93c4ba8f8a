"""Tables and data sets as files."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.pedigree import Pedigree
from simlib.io.blupf90.export import parent_codes, write_blupf90
from simlib.io.genotypes.bed import write_bed
from simlib.io.tables.cells import protect, protect_column
from simlib.models.spec import Genomic, Model, Trait
from simlib.store import atomic

CSV_FILES = ("records.csv", "pedigree.csv", "genotypes.bed", "genotypes.bim", "genotypes.fam")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a CSV file without the index. Numbers keep every digit, and text stays text in a spreadsheet."""
    safe = pd.DataFrame({k: protect_column(frame.iloc[:, k]).array for k in range(frame.shape[1])})
    with atomic(path) as draft:
        safe.to_csv(draft, index=False, header=[protect(name) for name in frame], lineterminator="\n")


def pedigree_table(pedigree: Pedigree) -> pd.DataFrame:
    """With 0 for an unknown parent."""
    sire, dam = parent_codes(pedigree, pedigree.ids)
    third = "maternal_grandsire" if pedigree.maternal_grandsires else "dam"
    return pd.DataFrame({"id": pedigree.ids, "sire": sire, third: dam})


def write_dataset(
    dataset: Dataset,
    folder: Path,
    format: Literal["csv", "blupf90"] = "csv",
    model: Model | None = None,
    snp_map: pd.DataFrame | None = None,
) -> None:
    """Write records, pedigree and genotypes.

    "csv" gives records.csv, pedigree.csv and genotypes.bed with .bim and .fam. "blupf90" gives data.txt,
    pedigree.txt, genotypes.txt and renum.par, which describes `model` with BLUPF90's own G.
    Without a model, the first column is the animal, the traits are the categorical columns or else the last,
    and only the mean is fixed.
    """
    if format == "blupf90":
        columns = dataset.records.columns
        model = model or Model(columns[0], tuple(Trait(name) for name in dataset.categories or columns[-1:]))
        write_blupf90(
            dataset, folder, replace(model, genomic=Genomic("observed", "joint"), pooled=(), stand_ins=())
        )
        return
    records = dataset.records.copy()
    for trait, names in dataset.categories.items():
        records[trait] = np.array([*names, ""], object)[records[trait].fillna(-1).to_numpy(int)]
    write_table(records, folder / "records.csv")
    if dataset.pedigree is not None:
        write_table(pedigree_table(dataset.pedigree), folder / "pedigree.csv")
    if dataset.genotypes is not None:
        write_bed(dataset.genotypes, folder / "genotypes.bed", snp_map)
