"""Whether each genotype resembles its sibs' as much as the pedigree says: G against A22, family by family.

This finds mislabelled samples where no parent is genotyped, so that no conflict could.
"""

from typing import NamedTuple

import numpy as np

from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.jit import fast_kernel, kernel

_PSEUDO_SNPS = 128  # dropped through the pedigree, they give A22's averages to about a tenth
_FEWEST_SIBS = 2
_STRANGERS = 256  # animals from outside a family, whose resemblance to it shows what chance can do
# SD by which a misfit's resemblance lies below the expected. On a short genome, up to 1 in 200 true sibs pass
# the first by chance. So it holds only in a file where more do, and the second holds otherwise.
_SHORTFALL, _LONE_SHORTFALL, _BEYOND_CHANCE = 4.5, 6.5, 0.01
_STRANGE = 2.5  # SD; an animal that is more like the family than this is no stranger to it
_FAMILIES_AT_A_TIME = 1024
_ALLELE = 63  # a centred call is held in one byte, in steps of this fraction of an allele


class FamilyFit(NamedTuple):
    """For each animal and side (paternal, maternal), in units of a genetic variance.

    Attributes
    ----------
    found, expected
        Its mean relationship with its genotyped sibs, in G and in A22, both centred on all the genotyped.
        NaN if it has too few sibs on that side.
    noise
        The SD of `found` for an animal that is no member of the family.
    """

    found: np.ndarray
    expected: np.ndarray
    noise: np.ndarray

    @property
    def share(self) -> float:
        """How much of the expected resemblance is found overall: 1 for right labels, 0 for shuffled ones."""
        known = self.expected > 0
        return float(self.found[known].sum() / self.expected[known].sum()) if known.any() else np.nan

    @property
    def share_error(self) -> float:
        """Its standard error if the labels were shuffled. Each pair of sibs is counted from both ends."""
        known = self.expected > 0
        return (
            float(np.sqrt(2 * (self.noise[known] ** 2).sum()) / self.expected[known].sum())
            if known.any()
            else np.nan
        )

    @property
    def shortfall(self) -> float:
        """The limit that suits this file."""
        testable, misfit = self.misfits(_SHORTFALL)
        return _SHORTFALL if misfit.sum() > _BEYOND_CHANCE * testable.sum() + 2 else _LONE_SHORTFALL

    def misfits(self, shortfall: float) -> tuple[np.ndarray, np.ndarray]:
        """Animals by sides: whether an animal could be told from a stranger, and whether it looks like one.

        Mislabelled sibs dilute a family, so the expectation is scaled by the overall share.
        """
        expected = self.expected * min(self.share, 1)
        testable = expected > _SHORTFALL * self.noise
        limit = np.minimum(expected - shortfall * self.noise, np.minimum(expected / 2, _STRANGE * self.noise))
        return testable, testable & (self.found < limit)


def family_fit(sample: Genotypes, pedigree: Pedigree, rows: np.ndarray) -> FamilyFit | None:
    """From a sample of SNP of the animals in these rows of the pedigree. None if they are all alike."""
    centre = np.zeros(64 * sample.one.shape[1], np.int8)
    centre[: len(sample.snps)] = np.rint(2 * _ALLELE * sample.frequencies)
    z = np.empty((len(sample), len(centre)), np.int8)
    if not (squares := _centre(sample.one.view(np.uint8), sample.two.view(np.uint8), centre, z)):
        return None
    rng = np.random.default_rng(0)
    pseudo = np.hstack([pedigree.draw(rng, _PSEUDO_SNPS // 4)[rows].astype(np.float32) for _ in range(4)])
    pseudo -= pseudo.mean(axis=0)
    pseudo /= np.sqrt(_PSEUDO_SNPS)
    scale = float(np.einsum("ij,ij", pseudo, pseudo)) / squares  # gives G the mean diagonal of A22
    strangers = rng.choice(len(z), min(_STRANGERS, len(z)), replace=False)
    out = FamilyFit(*np.full((3, len(z), 2), np.nan))
    for side, parents in enumerate((pedigree.sire[rows], pedigree.dam[rows])):
        _, family, size = np.unique(parents, return_inverse=True, return_counts=True)
        members = np.flatnonzero((parents >= len(pedigree.gamma)) & (size[family] > _FEWEST_SIBS))
        families = np.unique(family[members])
        for batch in np.split(families, range(_FAMILIES_AT_A_TIME, len(families), _FAMILIES_AT_A_TIME)):
            own = members[np.isin(family[members], batch)]
            place, sibs = np.searchsorted(batch, family[own]), size[family[own]] - 1
            sums, products = _with_sibs(z, own, place, len(batch))
            out.found[own, side] = scale * products / sibs
            expected = np.bincount(place, _with_sibs(pseudo, own, place, len(batch))[1] / sibs)
            out.expected[own, side] = expected[place] / (sibs + 1)
            outside = np.where(family[strangers] == batch[:, None], np.nan, scale * (sums @ z[strangers].T))
            # The median leaves out the half sibs and cousins among them; 0.6745 is a normal's.
            noise = (
                np.nanmedian(np.column_stack([np.abs(outside), np.full(len(batch), np.inf)]), axis=1) / 0.6745
            )
            out.noise[own, side] = noise[place] / np.sqrt(sibs * (sibs + 1))
    return out


@kernel
def _centre(one: np.ndarray, two: np.ndarray, centre: np.ndarray, z: np.ndarray) -> np.int64:
    """Fill z from the bytes of both bit planes, with 0 for a missing call. Gives its sum of squares."""
    squares, flags = np.int64(0), np.empty((2, one.shape[1]), np.uint64)
    first, second = flags[0].view(np.int8), flags[1].view(np.int8)
    spread = np.zeros(256, np.uint64)  # a byte's bits, one to a byte
    for byte in range(256):
        for bit in range(8):
            spread[byte] |= np.uint64((byte >> bit & 1) << 8 * bit)
    for i in range(len(z)):
        for k in range(one.shape[1]):
            flags[0, k], flags[1, k] = spread[one[i, k]], spread[two[i, k]]
        for k in range(len(centre)):
            z[i, k] = (_ALLELE * (first[k] + second[k]) - centre[k]) * (first[k] >= second[k])
        for k in range(len(centre)):
            squares += np.int64(z[i, k]) ** 2
    return squares


@fast_kernel
def _with_sibs(
    z: np.ndarray, animals: np.ndarray, family: np.ndarray, families: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each family's sum, and each animal's product with the sum of its sibs."""
    sums, products = np.zeros((families, z.shape[1]), np.float32), np.empty(len(animals))
    for a in range(len(animals)):
        own, total = z[animals[a]], sums[family[a]]
        for k in range(len(own)):
            total[k] += np.float32(own[k])
    for a in range(len(animals)):
        own, total, product = z[animals[a]], sums[family[a]], np.float32(0)
        for k in range(len(own)):
            product += np.float32(own[k]) * (total[k] - np.float32(own[k]))
        products[a] = product
    return sums, products
