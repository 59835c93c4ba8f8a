"""From the genotyped animals' genomic values to the rest of the pedigree."""

import numpy as np

from simlib.genetics.partition import Partition
from simlib.inference.focal import Focal

DRAWS = 512  # at most, for the SD of animals without genotypes
_BATCH = 32


class Relatives:
    """The distribution of the others' breeding values given the genotyped animals', under A.

    Genomic values are centred, so the founders' mean is estimated from them by generalised least squares.
    """

    def __init__(self, partition: Partition) -> None:
        self.partition, self.genotyped, self.others = partition, partition.genotyped, partition.others
        if len(self.others):
            share = partition.a22_solve(np.ones((len(self.genotyped), 1)))[:, 0]
            self.share = share / share.sum()

    def extend(self, values: np.ndarray) -> np.ndarray:
        """Expected values of all animals, from the genotyped ones' (animals by columns)."""
        out = np.empty((len(self.partition.pedigree), values.shape[1]))
        out[self.genotyped] = values
        if len(self.others):
            mean = self.share @ values
            out[self.others] = mean + self.partition.expected(values - mean)
        return out

    def errors(self, sd: np.ndarray, draws: np.ndarray, genetic: np.ndarray) -> np.ndarray:
        """Posterior SD of all animals by traits, from the genotyped ones' SD and draws."""
        out = np.zeros((len(self.partition.pedigree), len(genetic)))
        if len(self.others):
            draws = draws[np.linspace(0, len(draws) - 1, min(len(draws), DRAWS)).astype(int)]
            draws = draws - draws.mean(axis=0)
            for t in range(len(genetic)):
                for start in range(0, len(draws), _BATCH):
                    out[:, t] += (self.extend(draws[start : start + _BATCH, :, t].T) ** 2).sum(axis=1)
            out /= len(draws) - 1
            out[self.others] += np.outer(self.partition.unexplained, genetic)
        out[self.genotyped] = sd**2
        return np.sqrt(out)

    def draw(
        self,
        rng: np.random.Generator,
        draws: np.ndarray,
        genetic: float,
        focal: Focal,
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each draw of the genotyped animals, the focal animals' values and the base animals' mean."""
        chosen, based = focal
        values, means = np.empty((len(draws), len(chosen))), np.zeros(len(draws))
        for start in range(0, len(draws), _BATCH):
            batch = slice(start, start + _BATCH)
            everyone = self.extend(draws[batch].T)
            if len(self.others):
                normals = rng.standard_normal((len(self.others), everyone.shape[1]))
                everyone[self.others] += np.sqrt(genetic) * self.partition.factor.colour(normals)
            values[batch] = everyone[chosen].T
            means[batch] = everyone[based].mean(axis=0)
        return values, means
