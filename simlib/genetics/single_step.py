"""H, the relationships that join pedigree and genotypes (Legarra et al. 2009)."""

from functools import cached_property

import numpy as np

from simlib.errors import InputError
from simlib.genetics.dense_h import DenseH, dense_h
from simlib.genetics.genomic import Centring, GenomicRelationship
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.partition import Partition
from simlib.genetics.pedigree import Pedigree
from simlib.numerics import memory
from simlib.numerics.product import add_product
from simlib.numerics.simd import LANES

_DIAGONAL_DRAWS = 1024
_EXPLAINED = np.linspace(0.05, 0.75, 15)  # edges between strata of ungenotyped animals
_UNSEEN = 1e-9  # a contrast of base populations with less information than this share has no genotypes
MIN_BLEND = 1e-6  # G is singular, so an unblended one gets this much of A22


class SingleStep:
    """H, whose inverse is that of A plus tau inv(G*) - omega inv(A22) in the genotyped block.

    G* is G blended with A22. G is centred on the base population (equation 18 of docs/derivations.md), or
    at the observed frequencies and then tuned to A22's mean diagonal and overall mean. With metafounders
    its frequencies are one half. While omega is 1, `times` and `draw` need no dense matrix.

    Attributes
    ----------
    note
        How G was built, in a sentence.
    """

    def __init__(
        self,
        pedigree: Pedigree,
        genotypes: Genotypes,
        *,
        frequencies: str = "base",
        blend: float = 0.05,
        tune: bool = True,
        tune_unrelated: bool = False,
        tau: float = 1.0,
        omega: float = 1.0,
    ) -> None:
        if not (0 <= blend <= 1 and tau > 0):
            raise InputError(f"blend must lie from 0 to 1 and tau above 0; they are {blend:g} and {tau:g}")
        self.pedigree, self.tau, self.omega = pedigree, tau, omega
        self.partition = Partition(pedigree, genotypes.ids)
        self.genotyped, self.others = self.partition.genotyped, self.partition.others
        n, self.note = len(genotypes), f"G has {blend:g} of A22, and is "
        blend, slope = max(blend, MIN_BLEND), 1.0
        # The centring's populations, and a root of what G* also holds, are X times these: X is the ones and
        # the groups' shares. Kept so, they extend to animals that are genotyped later.
        ones = np.eye(1 + len(pedigree.groups), 1)
        self._populations = self._common_root = ones[:, :0]
        self._x = np.column_stack([np.ones(n), pedigree.group_shares[self.genotyped]])
        if len(pedigree.gamma):
            self.g = GenomicRelationship(genotypes, Centring.half(n))
            self.note += "at allele frequencies of one half, to match the metafounders."
        elif frequencies == "base" and (pedigree.relates_animals or pedigree.groups):
            centring, self._populations = self._base_centring()
            self.g = GenomicRelationship(genotypes, centring)
            self._common_root = np.sqrt(1 - blend) * self._populations
            self.note += "centred on the base population, whose frequencies come from the pedigree by GLS."
        else:
            self.g = GenomicRelationship(genotypes)
            tuned = tune and n > 1 and (pedigree.relates_animals or tune_unrelated)
            self.note += f"at the observed allele frequencies, {'' if tuned else 'not '}tuned to A22."
            self._populations = ones
            if tuned:
                mean, diagonal = self._a22_times(np.ones((n, 1))).sum() / n**2, self._a22_diagonal().mean()
                blended = (1 - blend) * self.g.observed_mean_diagonal() + blend * (diagonal - mean)
                slope = (diagonal - mean) / blended
                self._common_root = ones * np.sqrt(max(mean * (1 - slope * blend), 0))
        self._g_weight, self._a_weight = slope * (1 - blend), slope * blend
        self._common = self._x @ self._common_root

    @property
    def snp_share(self) -> float:
        """The prior variance of a SNP's effect, over the genetic variance."""
        return self._g_weight / self.g.scale

    def blended_solve(self, x: np.ndarray) -> np.ndarray:
        """inv(G*) @ x, through the dense block."""
        return (self.dense.inverse_change @ x + self.omega * self.partition.a22_solve(x)) / self.tau

    def gathered(self, x: np.ndarray) -> np.ndarray:
        """What H multiplies its genotyped block by, in H @ x."""
        return x[self.genotyped] - self.partition.link.T @ self.partition.factor.solve(x[self.others])

    def parts(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """G* @ x as SNP effects, as polygenic values of all animals, and as loadings on X.

        The SNP effects go with calls that are centred at the observed frequencies.
        """
        effects = self._g_weight * self.g.snp_effects(x)
        mean, of_populations = self.g.base_values(effects)
        loadings = self._common_root @ (self._common.T @ x) - self._populations @ of_populations
        loadings[0] += mean
        return effects, self._a_weight * self._a2_times(x), loadings

    def _base_centring(self) -> tuple[Centring, np.ndarray]:
        """Also the root that, times X, gives the variance which estimating the frequencies takes out of G.

        Each unknown-parent group has frequencies of its own. G then leaves the differences between groups
        to the groups' effects, which would otherwise count them twice.
        """
        weighted = self.partition.a22_solve(self._x)
        sizes, axes = np.linalg.eigh(self._x.T @ weighted)
        seen = sizes > _UNSEEN * sizes.max()
        root = axes[:, seen] / np.sqrt(sizes[seen])
        overall = weighted[:, :1] / weighted[:, 0].sum()
        return Centring(self._x @ root, weighted @ root, overall), root

    def times(self, x: np.ndarray) -> np.ndarray:
        """H @ x, for animals by columns."""
        link, factor = self.partition.link, self.partition.factor
        y = np.empty_like(x)
        y[self.genotyped] = block = self._h22_times(self.gathered(x))
        y[self.others] = factor.solve(x[self.others] - link @ block)
        return y

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Columns with covariance H."""
        block = self._draw_genotyped(rng, count)
        u = self.pedigree.draw(rng, count)
        u[self.others] += self.partition.expected(block - u[self.genotyped])
        u[self.genotyped] = block
        return u

    def sampled_diagonal(self, rng: np.random.Generator) -> np.ndarray:
        """H's diagonal with no dense matrix. Draws give what the genotyped animals explain of the others."""
        out = np.empty(len(self.pedigree))
        out[self.genotyped] = self.genotyped_diagonal
        out[self.others] = self.partition.unexplained
        for _ in range(_DIAGONAL_DRAWS // LANES):
            explained = self.partition.expected(self._draw_genotyped(rng, LANES))
            out[self.others] += (explained**2).sum(axis=1) / _DIAGONAL_DRAWS
        return out

    @cached_property
    def strata(self) -> np.ndarray:
        """Groups of animals, numbered from 0, whose uncertainty the genotypes change about alike.

        The ungenotyped are sorted by how much of their variance genotyped relatives explain. The genotyped
        are sorted by their diagonal of G, and by whether they have offspring.
        """
        pedigree, strata = self.pedigree, np.empty(len(self.pedigree), int)
        explained = 1 - self.partition.unexplained / (1 + pedigree.inbreeding[self.others])
        strata[self.others] = np.searchsorted(_EXPLAINED, explained)
        own = self.genotyped_diagonal / self._a22_diagonal()
        parents = np.isin(self.genotyped, np.concatenate([pedigree.sire, pedigree.dam]))
        rank = np.searchsorted(np.quantile(own, [0.1, 0.3, 0.5, 0.7, 0.9]), own)
        strata[self.genotyped] = len(_EXPLAINED) + 1 + 2 * rank + parents
        return strata

    def blended(self) -> np.ndarray:
        """G*, dense."""
        n, matrices = len(self.genotyped), 3 if self.omega == 1 else 4
        memory.require(8 * matrices * n**2, f"a dense G for {n:,} genotyped animals")
        g = self.g.matrix()
        g *= self._g_weight
        a22 = self.pedigree.block(self.genotyped)
        a22 *= self._a_weight
        g += a22
        add_product(g, self._common, self._common.T)
        return g

    @cached_property
    def genotyped_diagonal(self) -> np.ndarray:
        """H's diagonal for the genotyped animals."""
        if self.omega != 1:
            return np.diag(self._h22)
        blended = self._g_weight * self.g.diagonal() + self._a_weight * self._a22_diagonal()
        return (blended + (self._common**2).sum(axis=1)) / self.tau

    @cached_property
    def dense(self) -> DenseH:
        """All that needs G* as a matrix."""
        return dense_h(self.pedigree.inverse, self.genotyped, self.blended(), self.tau, self.omega)

    @property
    def _h22(self) -> np.ndarray:
        assert self.dense.genotyped_block is not None
        return self.dense.genotyped_block

    @cached_property
    def _h22_root(self) -> np.ndarray:
        return np.linalg.cholesky(self._h22)

    def _draw_genotyped(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.omega != 1:
            return self._h22_root @ rng.standard_normal((len(self.genotyped), count))
        block = np.sqrt(self._g_weight) * self.g.draw(rng, count)
        block += np.sqrt(self._a_weight) * self.pedigree.draw(rng, count)[self.genotyped]
        block += self._common @ rng.standard_normal((self._common.shape[1], count))
        return block / np.sqrt(self.tau)

    def _h22_times(self, x: np.ndarray) -> np.ndarray:
        if self.omega != 1:
            return self._h22 @ x
        y = (
            self._g_weight * self.g.times(x)
            + self._a_weight * self._a22_times(x)
            + self._common @ (self._common.T @ x)
        )
        return y / self.tau

    def _a22_times(self, x: np.ndarray) -> np.ndarray:
        return self._a2_times(x)[self.genotyped]

    def _a2_times(self, x: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(self.pedigree), x.shape[1]))
        padded[self.genotyped] = x
        return self.pedigree.times(padded)

    def _a22_diagonal(self) -> np.ndarray:
        return 1 + self.pedigree.inbreeding[self.genotyped]
