"""The tables of SNP effects, and of the variance that each window of SNP explains."""

import numpy as np
import pandas as pd

from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.models.saved import MarkerEffects

WINDOW_BASES, WINDOW_SNPS = 1_000_000, 20  # the second is for SNP without a position
_MOST_ANIMALS = 1000  # an even sample of them gives a window's variance to about 5%


def marker_table(
    markers: MarkerEffects, merits: list[tuple[str, str]], errors: np.ndarray | None
) -> pd.DataFrame:
    """`effect` is that of one more copy of `allele`, and `part` is the breeding values' `effect`."""
    snps, tables = markers.snps, []
    for k, (trait, part) in enumerate(merits):
        own = {"trait": trait, "snp": snps["snp"], "effect": markers.effects[:, k], "sd": markers.sd[:, k]}
        where = {name: snps[name] for name in ("chromosome", "position", "allele", "frequency")}
        tables.append(
            pd.DataFrame(own | {"mcse": np.nan if errors is None else errors[:, k]} | where | {"part": part})
        )
    return pd.concat(tables, ignore_index=True).astype({"position": "Int64"})


def window_table(markers: MarkerEffects, merits: list[tuple[str, str]], genotypes: Genotypes) -> pd.DataFrame:
    """Each window's variance of genomic values among the genotyped animals, over that of all SNP together."""
    snps = markers.snps.assign(place=np.arange(len(markers.snps)))
    in_order = snps.groupby("chromosome").cumcount() // WINDOW_SNPS
    snps["window"] = (snps["position"] // WINDOW_BASES).fillna(-1 - in_order)
    snps["order"] = pd.factorize(snps["chromosome"])[0]
    snps = snps.sort_values(["order", "position", "place"])
    windows = snps.groupby(["order", "window"], sort=False)
    table = windows.agg(
        chromosome=("chromosome", "first"),
        start=("position", "min"),
        end=("position", "max"),
        first_snp=("snp", "first"),
        snps=("snp", "size"),
    ).astype({"start": "Int64", "end": "Int64"})

    counts = genotypes.counts(slice(None, None, -(-len(genotypes) // _MOST_ANIMALS))).T
    centre, total = 2 * snps["frequency"].sort_index().to_numpy(), np.zeros((len(merits), counts.shape[1]))
    variances = np.empty((len(table), len(merits)))
    for k, own in enumerate(np.split(snps["place"].to_numpy(), table["snps"].cumsum().to_numpy()[:-1])):
        calls = counts[own]
        values = markers.effects[own].T @ np.where(calls == MISSING, centre[own, None], calls)
        variances[k], total = values.var(axis=1), total + values
    shares = variances / np.maximum(total.var(axis=1), 1e-300)
    tables = [table.assign(trait=t, part=part, share=shares[:, k]) for k, (t, part) in enumerate(merits)]
    return pd.concat(tables, ignore_index=True)[["trait", *table.columns, "share", "part"]]
