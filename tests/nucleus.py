"""A nucleus herd with litters, by gene dropping, for the models with many traits or effects."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# Of weight, sick and lame, and then the dam's effect on weight.
GENETIC = np.array([[0.6, 0.25, 0, -0.2], [0.25, 0.5, 0.3, 0], [0, 0.3, 0.5, 0], [-0.2, 0, 0, 0.4]])
RESIDUAL = np.array([[1, -0.3, 0.2], [-0.3, 1, 0.4], [0.2, 0.4, 1]])


class Nucleus(NamedTuple):
    """As a user would give them. The founders' parents are in the groups -1 and -2."""

    records: pd.DataFrame
    pedigree: pd.DataFrame
    genotypes: pd.DataFrame

    @property
    def ungrouped(self):
        return self.pedigree.replace(["-1", "-2"], "0")


def nucleus(seed, size=120, generations=3, snps=300):
    """Litters of four. `weight` has no maternal effect, and `early` is the same trait with one."""
    rng, n = np.random.default_rng(seed), size * (generations + 1)
    generation, sire, dam = np.arange(n) // size, np.full(n, -1), np.full(n, -1)
    frequencies = np.clip(rng.uniform(0.25, 0.75, snps) + rng.normal(0, 0.1, (2, 1, snps)), 0.1, 0.9)
    alleles = np.zeros((n, 2, snps), bool)
    alleles[:size] = rng.random((size, 2, snps)) < frequencies[np.arange(size) % 2]
    for first in range(size, n, size):
        born, parents = slice(first, first + size), first - size + rng.permutation(size)
        dam[born] = np.repeat(parents[: size // 4], 4)
        sire[born] = np.repeat(rng.choice(parents[-size // 12 :], size // 4), 4)
        for side, parent in enumerate((sire[born], dam[born])):
            first_copy = rng.random((size, snps)) < 0.5
            alleles[born, side] = np.where(first_copy, alleles[parent, 0], alleles[parent, 1])
    counts = alleles.sum(axis=1)
    u = (counts - counts[:size].mean(axis=0)) @ rng.normal(size=(snps, len(GENETIC)))
    u = u @ np.linalg.inv(np.linalg.cholesky(np.cov(u[:size].T))).T @ np.linalg.cholesky(GENETIC).T

    ids, pen = np.array([*(f"a{i}" for i in range(n)), "0"], object), rng.integers(4, size=n)
    age, y = rng.uniform(20, 40, n), u[:, :3] + rng.multivariate_normal(np.zeros(3), RESIDUAL, n)
    records = pd.DataFrame(
        {
            "id": ids[:-1],
            "year": 2020 + generation,
            "sex": rng.choice(["F", "M"], n),
            "pen": pen,
            "age": age,
            "weight": 10 + y[:, 0],
            "early": 5 + y[:, 0] + u[dam, 3],
            "gain": y[:, 1] + 0.02 * age * pen,
            "sick": 1.0 * (y[:, 1] > 0.5),
            "lame": 1.0 * (y[:, 2] > 0.3),
            "score": 1.0 * np.digitize(y[:, 2], [-0.5, 0.7]),
        }
    )[size:].reset_index(drop=True)
    for trait in ("gain", "lame", "score"):
        records.loc[rng.random(len(records)) < 0.15, trait] = np.nan
    group = np.array(["-1", "-2"])[np.arange(n) % 2]
    parents = {name: np.where(side < 0, group, ids[side]) for name, side in (("sire", sire), ("dam", dam))}
    calls = pd.DataFrame(counts, pd.Index(ids[:-1], name="id")).add_prefix("snp").reset_index()
    return Nucleus(records, pd.DataFrame({"id": ids[:-1], **parents}), calls)
