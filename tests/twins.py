"""Slow textbook versions of the fast algorithms, and small data to run both on."""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import ndtr, ndtri

from simlib.dataset import Dataset
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.pedigree import Pedigree


def tabular_a(sire, dam, dam_share=0.5):
    n = len(sire)
    a = np.zeros((n, n))
    for i in range(n):
        for parent, share in ((sire[i], 0.5), (dam[i], dam_share)):
            if parent >= 0:
                a[i, :i] += share * a[parent, :i]
        a[:i, i] = a[i, :i]
        a[i, i] = 1 + (dam_share * a[sire[i], dam[i]] if min(sire[i], dam[i]) >= 0 else 0)
    return a


def vanraden_g(counts):
    calls = np.where(counts == MISSING, np.nan, counts)
    p = np.nanmean(calls, axis=0) / 2
    z = np.nan_to_num(calls - 2 * p)
    return z @ z.T / (2 * (p * (1 - p)).sum())


def base_g(counts, a22, populations):
    """G on the base of each population (a column of animals' shares), by generalised least squares."""
    calls = np.where(counts == MISSING, np.nan, counts)
    calls, weights = np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls), np.linalg.inv(a22)
    errors = np.linalg.pinv(populations.T @ weights @ populations, 1e-10)
    z = calls - populations @ errors @ populations.T @ weights @ calls
    p = np.clip(weights.sum(axis=0) @ calls / weights.sum() / 2, 0, 1)
    return z @ z.T / (2 * (p * (1 - p)).sum()) + populations @ errors @ populations.T


def dense_h(a, g, genotyped, blend=0.05, tune=True, tau=1.0, omega=1.0):
    block = np.ix_(genotyped, genotyped)
    a22 = a[block]
    g = (1 - blend) * g + blend * a22
    if tune:
        means = [[1, np.diag(g).mean()], [1, g.mean()]]
        shift, slope = np.linalg.solve(means, [np.diag(a22).mean(), a22.mean()])
        g = shift + slope * g
    inverse = np.linalg.inv(a)
    inverse[block] += tau * np.linalg.inv(g) - omega * np.linalg.inv(a22)
    return np.linalg.inv(inverse)


def relationships(dataset, frequencies="base", **genomic):
    pedigree, genotypes = dataset.pedigree, dataset.genotypes
    a = tabular_a(pedigree.sire, pedigree.dam)
    if genotypes is None:
        return a
    rows = pd.Index(pedigree.ids).get_indexer(genotypes.ids)
    if frequencies == "observed":
        return dense_h(a, vanraden_g(genotypes.counts()), rows, **genomic)
    populations = np.column_stack([np.ones(len(rows)), pedigree.group_shares[rows]])
    g = base_g(genotypes.counts(), a[np.ix_(rows, rows)], populations)
    return dense_h(a, g, rows, **genomic | {"tune": False})


def incidences(dataset, fixed):
    """X for one class, and Z for the animals."""
    animals = pd.Index(dataset.pedigree.ids).get_indexer(dataset.records["id"])
    return pd.get_dummies(dataset.records[fixed]).to_numpy(float), np.eye(len(dataset.pedigree))[animals]


def henderson(x, z, y, g, r):
    """Solutions, and the inverse of the mixed-model equations."""
    w, weights = np.hstack([x, z]), np.linalg.inv(r)
    inverse = np.linalg.inv(w.T @ weights @ w + block_diag(np.zeros((x.shape[1],) * 2), np.linalg.inv(g)))
    return inverse @ w.T @ weights @ y, inverse


def restricted_likelihood(x, y, v):
    weights = np.linalg.inv(v)
    information = x.T @ weights @ x
    p = weights - weights @ x @ np.linalg.solve(information, x.T @ weights)
    return -0.5 * (np.linalg.slogdet(v)[1] + np.linalg.slogdet(information)[1] + y @ p @ y)


def probit_gibbs(x, z, y, g, rng, chains=40, rounds=600, burn_in=100):
    """Albert and Chib's sampler at a fixed variance. Gives draws of u: rounds by animals by chains."""
    w, inverse = np.hstack([x, z]), henderson(x, z, y, g, np.eye(len(y)))[1]
    gain, root, sign = inverse @ w.T, np.linalg.cholesky(inverse), 2 * y[:, None] - 1
    theta, kept = np.zeros((w.shape[1], chains)), []
    for _ in range(rounds):
        mean = w @ theta
        liability = mean - sign * ndtri(rng.random(mean.shape) * ndtr(sign * mean))
        theta = gain @ liability + root @ rng.standard_normal(theta.shape)
        kept.append(theta[x.shape[1] :])
    return np.array(kept[burn_in:])


def flock(seed, size=60, generations=3, sires=5, snps=200, genotyped=0.5):
    """A small population with the traits weight and height (linear), alive (binary) and score (ordinal)."""
    rng = np.random.default_rng(seed)
    sire, dam = [-1] * size, [-1] * size
    haplotypes = list(rng.random((size, 2, snps)) < rng.uniform(0.2, 0.8, snps))
    for generation in range(generations):
        for _ in range(size):
            parents = generation * size + np.array([rng.integers(sires), rng.integers(sires, size)])
            gametes = [haplotypes[p][rng.integers(2, size=snps), np.arange(snps)] for p in parents]
            sire, dam, haplotypes = [*sire, parents[0]], [*dam, parents[1]], [*haplotypes, np.array(gametes)]
    counts = np.sum(haplotypes, axis=1).astype(np.uint8)
    ids, n = np.array([f"a{i}" for i in range(len(sire))], object), size * generations
    u = (counts - counts[:size].mean(axis=0)) @ rng.normal(size=(snps, 2))
    u *= 0.7 / u[:size].std(axis=0)
    pen = rng.integers(12, size=n)
    first = u[size:, 0] + rng.normal(size=n) + rng.normal(0, 0.5, 12)[pen]
    second = 0.6 * u[size:, 0] + 0.8 * u[size:, 1] + 0.2 * first + rng.normal(size=n)
    records = {
        "id": ids[size:],
        "generation": np.repeat(np.arange(1, generations + 1), size),
        "pen": pen,
        "age": rng.normal(30, 3, n),
        "weight": 10 + first,
        "height": 50 + 3 * second,
        "alive": (first > np.quantile(first, 0.25)).astype(float),
        "score": np.digitize(first, np.quantile(first, [0.3, 0.6, 0.85])).astype(float),
    }
    chosen = rng.permutation(len(ids))[: int(genotyped * len(ids))]
    genotypes = Genotypes.from_counts(ids[chosen], np.arange(snps).astype(str), counts[chosen])
    return Dataset(pd.DataFrame(records), Pedigree(ids, np.array(sire), np.array(dam)), genotypes)


def frames(dataset):
    """A data set as the records, pedigree and genotypes that a user would give. Records name their sire."""
    pedigree, genotypes = dataset.pedigree, dataset.genotypes
    names = np.append(pedigree.ids, "0")
    parents = pd.DataFrame({"id": pedigree.ids, "sire": names[pedigree.sire], "dam": names[pedigree.dam]})
    calls = pd.DataFrame(genotypes.counts(), pd.Index(genotypes.ids, name="id")).add_prefix("snp")
    return dataset.records.merge(parents[["id", "sire"]]), parents, calls.reset_index()
