"""Genotype quality control, on the packed bits."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.genetics import bits
from simlib.genetics.bits import popcount
from simlib.genetics.family_fit import family_fit
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.genetics.quality_limits import QualityLimits
from simlib.io.log import FINDINGS
from simlib.jit import kernel

FEWEST_SNPS = 100  # below this, chance alone makes conflicts and duplicates
SNP_CONFLICTS, FEWEST_PAIRS = 0.2, 100  # BLUPF90's rule for a SNP that conflicts in many pairs
SAMPLE_SNPS = 2048  # enough to tell a half sib from a stranger
LEAST_RESEMBLANCE = 0.25  # of what the pedigree expects of sibs; below it, about half the labels are wrong
FEWEST_TO_REFUSE = 20  # pairs of parent and offspring


def control_quality(
    genotypes: Genotypes, pedigree: Pedigree | None = None, thresholds: QualityLimits | None = None
) -> tuple[Genotypes, pd.DataFrame]:
    """The genotypes that pass, in their order, and one row of FINDINGS for each SNP or animal at fault.

    The steps are SNP call rate, animal call rate, MAF, Hardy-Weinberg, conflicts, duplicates, and
    the fit to the sibs. An animal that loses its genotype keeps its records and its pedigree.
    """
    limits = thresholds or QualityLimits()
    sieve = _Sieve(genotypes)
    rate = 1 - genotypes.tallies[:, MISSING] / len(genotypes)
    sieve.drop("snp", _below(rate, limits.call_rate), "low call rate", rate)
    rate = 1 - _missing(genotypes.one, genotypes.two, sieve.mask) / sieve.kept["snp"].sum()
    sieve.drop("animal", _below(rate, limits.animal_call_rate), "low call rate", rate)

    tallies = genotypes.tallies - genotypes.take_animals(~sieve.kept["animal"]).tallies
    called = np.maximum(tallies[:, :MISSING].sum(axis=1), 1)
    p = (tallies[:, 1] + 2 * tallies[:, 2]) / (2 * called)
    maf, excess = np.minimum(p, 1 - p), tallies[:, 1] / called - 2 * p * (1 - p)
    sieve.drop("snp", _below(maf, limits.maf), "low minor allele frequency", maf)
    sieve.drop("snp", _below(limits.hwe, np.abs(excess)), "out of Hardy-Weinberg equilibrium", excess)

    if sieve.kept["snp"].sum() >= FEWEST_SNPS:
        rows = pd.Index(pedigree.ids if pedigree else []).get_indexer(genotypes.ids)
        tested = sieve.kept["animal"].copy()
        if pedigree is not None and limits.conflicts < 1:
            _drop_conflicts(sieve, *_genotyped_pairs(pedigree, rows, tested), limits.conflicts)
        snps = np.flatnonzero(sieve.kept["snp"])
        snps = snps[np.linspace(0, len(snps) - 1, min(len(snps), SAMPLE_SNPS)).astype(int)]
        sample = cache(lambda: genotypes.take_snps(snps))
        if limits.duplicates > 0:
            sketch = sample().take_snps(maf[snps] >= np.median(maf[snps]))
            original = _originals(sieve, tested, sketch, 1 - rate[tested].min(), limits.duplicates)
            _drop_duplicates(sieve, original, pedigree, rows)
        if pedigree is not None and limits.conflicts < 1 and not limits.blupf90_rules:
            _drop_misfits(sieve, pedigree, rows, sample())

    passed = _select(genotypes, np.flatnonzero(sieve.kept["animal"]), sieve.kept["snp"])
    return passed, pd.DataFrame(sieve.findings, columns=FINDINGS)


def _select(genotypes: Genotypes, animals: np.ndarray, snps: np.ndarray) -> Genotypes:
    if snps.all():
        return genotypes if len(animals) == len(genotypes) else genotypes.take_animals(animals)
    return genotypes.take_snps(snps, animals)


def _below(value: np.ndarray | float, limit: np.ndarray | float) -> np.ndarray:
    """A value exactly at its limit passes, whatever the rounding."""
    return np.flatnonzero(value < limit - 1e-12)


class _Sieve:
    """What is still kept, and why the rest is not."""

    def __init__(self, genotypes: Genotypes) -> None:
        self.genotypes = genotypes
        self.names = {"snp": genotypes.snps, "animal": genotypes.ids}
        self.kept = {kind: np.ones(len(names), bool) for kind, names in self.names.items()}
        self.findings: list[tuple[str, ...]] = []

    @property
    def mask(self) -> np.ndarray:
        return bits.pack(self.kept["snp"][None])[0]

    def drop(self, kind: str, rows: np.ndarray, reason: str, values: np.ndarray) -> None:
        rows = rows[self.kept[kind][rows]]
        self.report(kind, rows, "dropped", reason, (f"{value:.4f}" for value in values[rows]))

    def report(self, kind: str, rows: np.ndarray, action: str, reason: str, details: Iterable[str]) -> None:
        names = self.names[kind][rows]
        self.findings += [(kind, str(n), action, reason, d) for n, d in zip(names, details, strict=True)]
        self.kept[kind][rows] &= action != "dropped"
        if not self.kept[kind].any():
            counts = pd.Series([row[3] for row in self.findings if row[0] == kind]).value_counts()
            causes = ", ".join(f"{cause}: {count}" for cause, count in counts.items())
            raise InputError(
                f"no {kind.replace('snp', 'SNP')} passes genotype quality control ({causes}). Check the "
                "genotype file, change the limits (--maf, --call-rate, ...) or use --no-quality-control"
            )


def _genotyped_pairs(pedigree: Pedigree, rows: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Genotype rows of offspring, and of a parent of each."""
    animals = np.flatnonzero(kept & (rows >= 0))
    genotype_row = np.full(len(pedigree) + 1, -1)  # the last entry answers for unknown parents
    genotype_row[rows[animals]] = animals
    sides = [pedigree.sire] if pedigree.maternal_grandsires else [pedigree.sire, pedigree.dam]
    parents = np.concatenate([genotype_row[np.maximum(side[rows[animals]], -1)] for side in sides])
    return np.tile(animals, len(sides))[parents >= 0], parents[parents >= 0]


def _drop_conflicts(sieve: _Sieve, offspring: np.ndarray, parents: np.ndarray, limit: float) -> None:
    """Blame a parent that conflicts with most of its offspring, and at least two; else the offspring."""
    g = sieve.genotypes
    opposed, called, by_snp = _opposites(g.one, g.two, sieve.mask, offspring, parents)
    share = by_snp[: len(g.snps)] / max(len(parents), 1)
    if len(parents) >= FEWEST_PAIRS and (share > SNP_CONFLICTS).any():
        sieve.drop("snp", np.flatnonzero(share > SNP_CONFLICTS), "parent-offspring conflicts", share)
        opposed, called, _ = _opposites(g.one, g.two, sieve.mask, offspring, parents)
    bad = (opposed > limit * called) & (opposed > 2)  # on a small panel, two errors prove nothing
    if len(bad) >= FEWEST_TO_REFUSE and bad.mean() > 1 - LEAST_RESEMBLANCE:
        raise _fits_nobody(f"{bad.sum():,} of {len(bad):,} pairs of parent and offspring conflict")
    failed, tested = (np.bincount(rows, minlength=len(g)) for rows in (parents[bad], parents))
    blamed = (failed >= 2) & (failed > tested / 2)
    details = (f"with {failed[i]} of {tested[i]} offspring" for i in np.flatnonzero(blamed))
    sieve.report("animal", np.flatnonzero(blamed), "dropped", "parent-offspring conflict", details)
    pairs = np.flatnonzero(bad & ~blamed[parents] & ~blamed[offspring])
    pairs = pairs[np.unique(offspring[pairs], return_index=True)[1]]
    details = (f"with parent {g.ids[parents[k]]} at {opposed[k] / called[k]:.1%} of SNP" for k in pairs)
    sieve.report("animal", offspring[pairs], "dropped", "parent-offspring conflict", details)


def _drop_misfits(sieve: _Sieve, pedigree: Pedigree, rows: np.ndarray, sample: Genotypes) -> None:
    """Drop the animals that resemble none of their sibs, and list those that miss on one side only."""
    for first in (True, False):  # once the worst are gone, their families are clearer
        animals = np.flatnonzero(sieve.kept["animal"] & (rows >= 0))
        if (fit := family_fit(sample.take_animals(animals), pedigree, rows[animals])) is None:
            return
        if first and fit.share < LEAST_RESEMBLANCE and fit.share + 6 * fit.share_error < 1:
            raise _fits_nobody(f"sibs are {max(fit.share, 0):.0%} as alike as the pedigree expects")
        if first:
            shortfall = fit.shortfall
        testable, misfit = fit.misfits(shortfall)
        strangers = misfit.any(axis=1) & (misfit == testable).all(axis=1)
        with np.errstate(invalid="ignore"):
            shares = np.nansum(fit.found * testable, axis=1) / np.nansum(fit.expected * testable, axis=1)
        details = (f"{share:.0%} of the expected relationship" for share in shares[strangers])
        sieve.report("animal", animals[strangers], "dropped", "not fitting the sibs", details)
        if not (first and strangers.any()):
            break
    assert fit is not None
    for side, name in enumerate(("paternal", "maternal")):
        own = misfit[:, side] & ~strangers
        details = (
            f"{share:.0%} of the expected relationship"
            for share in fit.found[own, side] / fit.expected[own, side]
        )
        sieve.report("animal", animals[own], "kept", f"not fitting the {name} sibs", details)


def _fits_nobody(evidence: str) -> InputError:
    return InputError(
        f"the genotypes do not fit the pedigree: {evidence}. Check that the identifiers are in the order of "
        "the samples, and that the pedigree is of these animals"
    )


def _originals(
    sieve: _Sieve, tested: np.ndarray, sketch: Genotypes, missing: float, limit: float
) -> np.ndarray:
    """For each animal, the first animal with the same sample (itself, if none).

    Only animals that agree at a random handful of the sketch's SNP are compared. There are enough such rounds
    for a true pair to be missed with a chance of about 1e-6 at the worst call rate present, and at most 500.
    """
    g, rng, (one, two) = sieve.genotypes, np.random.default_rng(0), sketch.by_snp()
    width = int(np.log(len(g)) / np.log(2.2)) + 1  # two animals agree at a common SNP once in about 2.2
    intact = ((1 - missing) ** 2 * (1 - min(limit, 1) / 2)) ** width
    original, mask = np.arange(len(g)), sieve.mask
    for _ in range(int(np.clip(14 / max(intact, 1e-9), 1, 500))):
        band = rng.choice(len(one), width, replace=False)
        called = bits.unpack(np.bitwise_and.reduce(one[band] | ~two[band])[None], len(g))[0]
        usable, key = np.flatnonzero(tested & called), np.zeros(len(g), np.int64)
        for calls in bits.unpack(one[band], len(g)) + bits.unpack(two[band], len(g)):
            key = 3 * key + calls
        ranked = np.sort(key[usable] * len(g) + usable)
        _link(ranked // len(g), ranked % len(g), sketch.one, sketch.two, g.one, g.two, mask, limit, original)
    while (original != original[original]).any():
        original = original[original]
    return original


def _drop_duplicates(
    sieve: _Sieve, original: np.ndarray, pedigree: Pedigree | None, rows: np.ndarray
) -> None:
    """Nobody knows whose a shared sample is, unless the parents have told. Full sibs may be twins."""
    ids, shared = sieve.genotypes.ids, np.flatnonzero(np.bincount(original)[original] > 1)
    for _, members in pd.Series(shared).groupby(original[shared]):
        group = members.to_numpy()
        left = group[sieve.kept["animal"][group]]
        twins = pedigree is not None and _full_sibs(pedigree, rows[left])
        stays = np.isin(group, left) & (len(left) == 1 or twins)
        for part, action in ((group[stays], "kept"), (group[~stays], "dropped")):
            details = (f"same as {ids[group[int(i == group[0])]]}" for i in part)
            reason = "duplicate, or identical twin" if twins and len(left) > 1 else "duplicate"
            sieve.report("animal", part, action, reason, details)


def _full_sibs(pedigree: Pedigree, rows: np.ndarray) -> bool:
    parents = {(pedigree.sire[row], pedigree.dam[row]) if row >= 0 else (-1, -1) for row in rows}
    return len(parents) == 1 and min(*parents) >= 0 and not pedigree.maternal_grandsires


@kernel
def _missing(one: np.ndarray, two: np.ndarray, mask: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(one), np.int64)
    for i in range(len(one)):
        for w in range(len(mask)):
            counts[i] += popcount(two[i, w] & ~one[i, w] & mask[w])
    return counts


@kernel
def _opposites(
    one: np.ndarray, two: np.ndarray, mask: np.ndarray, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Opposite homozygotes and shared calls of each pair, and opposite pairs at each SNP."""
    opposed, called = np.zeros(len(left), np.int64), np.zeros(len(left), np.int64)
    by_snp = np.zeros(64 * len(mask), np.int64)
    for k in range(len(left)):
        i, j = left[k], right[k]
        for w in range(len(mask)):
            both = mask[w] & (one[i, w] | ~two[i, w]) & (one[j, w] | ~two[j, w])
            word = both & (one[i, w] ^ one[j, w]) & (two[i, w] ^ two[j, w])
            called[k] += popcount(both)
            while word:
                rest = word & (word - np.uint64(1))
                by_snp[64 * w + popcount((word ^ rest) - np.uint64(1))] += 1
                opposed[k] += 1
                word = rest
    return opposed, called, by_snp


@kernel
def _differences(one: np.ndarray, two: np.ndarray, mask: np.ndarray, i: int, j: int) -> tuple[int, float]:
    """Calls that differ, and the mean number of heterozygous calls, where both animals are called."""
    differing = heterozygous = 0
    for w in range(one.shape[1]):
        both = mask[w] & (one[i, w] | ~two[i, w]) & (one[j, w] | ~two[j, w])
        differing += popcount(both & ((one[i, w] ^ one[j, w]) | (two[i, w] ^ two[j, w])))
        heterozygous += popcount(both & one[i, w] & ~two[i, w]) + popcount(both & one[j, w] & ~two[j, w])
    return differing, heterozygous / 2


@kernel
def _link(
    keys: np.ndarray,
    animals: np.ndarray,
    sketch_one: np.ndarray,
    sketch_two: np.ndarray,
    one: np.ndarray,
    two: np.ndarray,
    mask: np.ndarray,
    limit: float,
    original: np.ndarray,
) -> None:
    """Compare animals of equal key, first on the sketch with room for its noise, then in full."""
    everywhere = ~np.zeros(sketch_one.shape[1], np.uint64)
    for a in range(len(keys)):
        i = animals[a]
        if original[i] != i:
            continue
        for b in range(a + 1, len(keys)):
            if keys[b] != keys[a]:
                break
            j = animals[b]
            if original[j] != j:
                continue
            differing, heterozygous = _differences(sketch_one, sketch_two, everywhere, i, j)
            if differing <= 2 * limit * heterozygous + 8:
                differing, heterozygous = _differences(one, two, mask, i, j)
                if differing < limit * heterozygous:
                    original[j] = i
