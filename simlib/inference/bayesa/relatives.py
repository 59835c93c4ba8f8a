"""From the genotyped animals' genomic values to the rest of the pedigree."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from simlib.genetics.pedigree import Pedigree
from simlib.numerics.factor import Factor, SelectedInverse

DRAWS = 512  # at most, for the SD of animals without genotypes
_BATCH = 32


class Relatives:
    """The distribution of the others' breeding values given the genotyped animals', under A.

    Genomic values are centred, so the founders' mean is estimated from them by generalised least squares.
    """

    def __init__(self, pedigree: Pedigree, genotyped: np.ndarray) -> None:
        sire, dam = np.maximum(pedigree.sire, -1), np.maximum(pedigree.dam, -1)
        self.pedigree, self.ids = replace(pedigree, sire=sire, dam=dam, groups=()), pd.Index(pedigree.ids)
        self.genotyped = self.ids.get_indexer(genotyped)
        self.others = np.setdiff1d(np.arange(len(pedigree)), self.genotyped)
        if len(self.others):
            rows = pedigree.inverse[self.others]
            self.link, self.factor = rows[:, self.genotyped], Factor(rows[:, self.others])
            ones = np.ones((len(pedigree), 1))
            ones[self.others] = -self.factor.solve(self.link @ ones[self.genotyped])
            share = (pedigree.inverse @ ones)[self.genotyped, 0]
            self.share = share / share.sum()

    def extend(self, values: np.ndarray) -> np.ndarray:
        """Expected values of all animals, from the genotyped ones' (animals by columns)."""
        out = np.empty((len(self.ids), values.shape[1]))
        out[self.genotyped] = values
        if len(self.others):
            mean = self.share @ values
            out[self.others] = mean - self.factor.solve(self.link @ (values - mean))
        return out

    def errors(self, sd: np.ndarray, draws: np.ndarray, genetic: np.ndarray) -> np.ndarray:
        """Posterior SD of all animals by traits, from the genotyped ones' SD and draws."""
        out = np.zeros((len(self.ids), len(genetic)))
        if len(self.others):
            draws = draws[np.linspace(0, len(draws) - 1, min(len(draws), DRAWS)).astype(int)]
            draws = draws - draws.mean(axis=0)
            for t in range(len(genetic)):
                for start in range(0, len(draws), _BATCH):
                    out[:, t] += (self.extend(draws[start : start + _BATCH, :, t].T) ** 2).sum(axis=1)
            out /= len(draws) - 1
            unit = sp.eye_array(len(self.others), format="csr")
            out[self.others] += np.outer(SelectedInverse(self.factor).between(unit, unit), genetic)
        out[self.genotyped] = sd**2
        return np.sqrt(out)

    def draw(
        self,
        rng: np.random.Generator,
        draws: np.ndarray,
        genetic: float,
        focal: np.ndarray,
        base: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each draw of the genotyped animals, the focal animals' values and the base animals' mean."""
        chosen, based = self.ids.get_indexer(focal), self.ids.get_indexer([] if base is None else base)
        values, means = np.empty((len(draws), len(chosen))), np.zeros(len(draws))
        for start in range(0, len(draws), _BATCH):
            batch = slice(start, start + _BATCH)
            everyone = self.extend(draws[batch].T)
            if len(self.others):
                normals = rng.standard_normal((len(self.others), everyone.shape[1]))
                everyone[self.others] += np.sqrt(genetic) * self.factor.colour(normals)
            values[batch] = everyone[chosen].T
            if len(based):
                means[batch] = everyone[based].mean(axis=0)
        return values, means
