"""Whether each genotype resembles its sibs' as much as the pedigree says: G against A22, family by family.

This finds mislabelled samples where no parent is genotyped, so that no conflict could.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from simlib.genetics.pedigree import Pedigree

_PSEUDO_SNPS = 128  # dropped through the pedigree, they give A22's averages to about a tenth
_FEWEST_SIBS = 2
_STRANGERS = 256  # animals from outside a family, whose resemblance to it shows what chance can do
# SD by which a misfit's resemblance lies below the expected. On a short genome, up to 1 in 200 true sibs pass
# the first by chance. So it holds only in a file where more do, and the second holds otherwise.
_SHORTFALL, _LONE_SHORTFALL, _BEYOND_CHANCE = 4.5, 6.5, 0.01
_STRANGE = 2.5  # SD; an animal that is more like the family than this is no stranger to it
_FAMILIES_AT_A_TIME = 1024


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


def family_fit(z: np.ndarray, pedigree: Pedigree, rows: np.ndarray) -> FamilyFit:
    """`z` holds the centred calls of a sample of SNP, for the animals in these rows of the pedigree."""
    rng = np.random.default_rng(0)
    pseudo = np.hstack([pedigree.draw(rng, _PSEUDO_SNPS // 4)[rows].astype(np.float32) for _ in range(4)])
    pseudo -= pseudo.mean(axis=0)
    # One scale for both: the mean diagonal.
    z = z * np.float32(np.sqrt(np.einsum("ij,ij", pseudo, pseudo) / _PSEUDO_SNPS / np.einsum("ij,ij", z, z)))
    pseudo /= np.sqrt(_PSEUDO_SNPS)
    strangers = rng.choice(len(z), min(_STRANGERS, len(z)), replace=False)
    out = FamilyFit(*np.full((3, len(z), 2), np.nan))
    for side, parents in enumerate((pedigree.sire[rows], pedigree.dam[rows])):
        _, family, size = np.unique(parents, return_inverse=True, return_counts=True)
        members = np.flatnonzero((parents >= len(pedigree.gamma)) & (size[family] > _FEWEST_SIBS))
        families = np.unique(family[members])
        for batch in np.split(families, range(_FAMILIES_AT_A_TIME, len(families), _FAMILIES_AT_A_TIME)):
            own = members[np.isin(family[members], batch)]
            place, sibs = np.searchsorted(batch, family[own]), size[family[own]] - 1
            summing = sp.csr_array((np.ones(len(own), np.float32), (place, own)), (len(batch), len(z)))
            sums = summing @ z
            out.found[own, side] = _with_sibs(z, sums, own, place) / sibs
            expected = np.bincount(place, _with_sibs(pseudo, summing @ pseudo, own, place) / sibs)
            out.expected[own, side] = expected[place] / (sibs + 1)
            outside = np.where(family[strangers] == batch[:, None], np.nan, sums @ z[strangers].T)
            # The median leaves out the half sibs and cousins among them; 0.6745 is a normal's.
            noise = (
                np.nanmedian(np.column_stack([np.abs(outside), np.full(len(batch), np.inf)]), axis=1) / 0.6745
            )
            out.noise[own, side] = noise[place] / np.sqrt(sibs * (sibs + 1))
    return out


def _with_sibs(z: np.ndarray, sums: np.ndarray, animals: np.ndarray, family: np.ndarray) -> np.ndarray:
    """Each animal's product with the sum of its sibs."""
    parts = np.array_split(np.arange(len(animals)), len(animals) // 1024 + 1)
    return np.concatenate(
        [np.einsum("ij,ij->i", z[animals[p]], sums[family[p]] - z[animals[p]]) for p in parts]
    )
