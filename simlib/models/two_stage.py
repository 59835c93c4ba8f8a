"""Two-stage genomic evaluation: pedigree EBV become the records of BayesA."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.inference.bayesa.fit import fit_bayesa
from simlib.models.fitted import Fit
from simlib.models.spec import Chains, Model, Prior, Trait

Response = Literal["ebv", "weighted", "deregressed"]

UNEXPLAINED = 0.5  # Garrick's c: the share of the genetic variance that the SNP miss
MAX_RELIABILITY = 0.999


@dataclass(frozen=True, eq=False)
class Deregressed:
    """An animal's own information, its reliability and its weight. NaN where there is none."""

    value: np.ndarray
    reliability: np.ndarray
    weight: np.ndarray


def reliability_weights(reliability: np.ndarray) -> np.ndarray:
    """1 / (1 - reliability), scaled to mean 1 (Parker Gaddis et al. 2015)."""
    weights = 1 / (1 - np.minimum(reliability, MAX_RELIABILITY))
    return weights / weights.mean()


def deregress(
    pedigree: Pedigree,
    ebv: np.ndarray,
    reliability: np.ndarray,
    heritability: float = 0.5,
    unexplained: float = UNEXPLAINED,
) -> Deregressed:
    """Take out the parent average and the shrinkage (Garrick et al. 2009).

    Their two equations, of the parent average and of the animal, are solved here for any share of the
    variance that the known parents explain; with both parents it is their half. The heritability only
    scales all the weights alike.
    """
    reliability = np.minimum(reliability, MAX_RELIABILITY)
    average, average_error, mendelian = np.zeros(len(ebv)), np.zeros(len(ebv)), np.ones(len(ebv))
    for parent, share in (
        (pedigree.sire, 0.5),
        (pedigree.dam, 0.25 if pedigree.maternal_grandsires else 0.5),
    ):
        known = parent >= 0
        average[known] += share * ebv[parent[known]]
        average_error[known] += share**2 * (1 - reliability[parent[known]])
        mendelian[known] -= share**2
    error = 1 - reliability
    diagonal = (mendelian + np.sqrt(mendelian**2 + 4 * average_error * error)) / (2 * mendelian * error)
    own = diagonal - 1 / mendelian  # information, in units of (1 - h2) / h2
    own = np.where(own > 1e-6, own, np.nan)
    weight = (1 - heritability) / heritability / (unexplained + 1 / own)
    return Deregressed((diagonal * ebv - average / mendelian) / own, own / (own + 1), weight)


def pseudo_records(dataset: Dataset, id_column: str, first: Fit, response: Response) -> pd.DataFrame:
    """id, each trait and weight, for the genotyped animals with records. Weights are the first trait's."""
    if dataset.genotypes is None or dataset.pedigree is None:
        raise InputError("a two-stage evaluation needs a pedigree and genotypes")
    table, weights = pd.DataFrame({"id": dataset.pedigree.ids}), []
    for trait, rows in first.breeding_values.groupby("trait", sort=False):
        ebv, reliability = rows["ebv"].to_numpy(), rows["reliability"].to_numpy()
        if response == "deregressed":
            own = deregress(dataset.pedigree, ebv, reliability)
            table[trait] = own.value
            weights.append(own.weight)
        else:
            table[trait] = ebv
            weights.append(reliability_weights(reliability) if response == "weighted" else np.ones(len(ebv)))
    table["weight"] = weights[0]
    used = table["id"].isin(dataset.genotypes.ids) & table["id"].isin(dataset.records[id_column].unique())
    table = table[used & table["weight"].notna()].reset_index(drop=True)
    return table.assign(weight=table["weight"] / table["weight"].mean())


def second_stage(
    dataset: Dataset,
    records: pd.DataFrame,
    *,
    prior: Prior | None = None,
    chains: Chains | None = None,
    seed: int = 1,
    checkpoint: Path | None = None,
) -> Fit:
    """BayesA on `pseudo_records`. The breeding values of the result are direct genomic values (DGV)."""
    model = Model(
        "id",
        tuple(Trait(name) for name in records.columns[1:-1]),
        weight="weight",
        priors={"marker": prior} if prior else {},
        method="bayesa",
        chains=chains or Chains(),
        seed=seed,
    )
    return fit_bayesa(replace(dataset, records=records, categories={}), model, checkpoint=checkpoint)


def saatchi_accuracy(
    deregressed: np.ndarray, dgv: np.ndarray, genetic_variance: float, weights: np.ndarray | None = None
) -> float:
    """cov(deregressed EBV, DGV) / sqrt(genetic variance * var(DGV)), after Saatchi et al. (2011).

    The animals' own records must have had no part in the DGV. The estimate can exceed 1.
    """
    covariance = np.cov(deregressed, dgv, aweights=weights)
    return float(covariance[0, 1] / np.sqrt(genetic_variance * covariance[1, 1]))
