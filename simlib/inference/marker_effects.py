"""SNP effects, back-solved from single-step (equation 20 of docs/derivations.md)."""

import numpy as np

from simlib.genetics.genotypes import MISSING
from simlib.genetics.single_step import SingleStep
from simlib.inference.solvers.direct import ExactPosterior
from simlib.inference.solvers.iterative import IterativePosterior
from simlib.models.readout import Readout
from simlib.models.saved import MarkerEffects
from simlib.models.spec import GENETIC
from simlib.numerics.dense import invert
from simlib.numerics.simd import LANES

_SD_WORK = 3e10  # multiply-adds that the SNP effects' SDs may cost, which is a second or two
_BLOCK = 4096  # SNP at a time


def back_solved(
    genomic: SingleStep, readout: Readout, posterior: ExactPosterior | IterativePosterior, mean: np.ndarray
) -> MarkerEffects:
    """`mean` has the rows of the readout. A sampler's is used with EP's posterior, which gives the SDs."""
    weights = np.array([merit.weights for merit in readout.merits]).T
    deviations = readout.by_merit(mean, readout.deviations).T
    sd = np.full((genomic.g.genotypes.shape[1], len(readout.merits)), np.nan)
    if isinstance(posterior, ExactPosterior) or genomic.omega != 1:
        regression = genomic.blended_solve(deviations[genomic.genotyped])
    else:
        sums = posterior.equations.design.genetic.by_level(posterior.equations.wt @ posterior.state.pull)
        regression = genomic.gathered(sums @ posterior.covariances[GENETIC] @ weights) / genomic.tau
    animals, snps = genomic.g.genotypes.shape
    is_cheap = animals**2 * (animals + snps) * sd.shape[1] <= _SD_WORK
    if isinstance(posterior, ExactPosterior) and genomic.tau == genomic.omega == 1 and is_cheap:
        sd = _posterior_sd(genomic, readout, posterior)
    effects, polygenic, loadings = genomic.parts(regression)

    # The loadings are on the ones and on the groups' shares, as are the groups' own effects.
    pedigree, groups = genomic.pedigree, readout.group_effects(mean)
    rest = polygenic + loadings[0] + pedigree.group_shares @ (loadings[1:] + groups)
    # A new animal's unknown parent is more like the genotyped animals than like the base.
    unknown = rest[genomic.genotyped].mean(axis=0)
    rest = np.vstack([rest, loadings[0] + loadings[1:] + groups, unknown])
    genotypes = genomic.g.genotypes
    return MarkerEffects(genotypes.snp_table(), genotypes.snps_read, effects, sd, rest)


def _posterior_sd(genomic: SingleStep, readout: Readout, posterior: ExactPosterior) -> np.ndarray:
    """The prior variance, less what the records explain of it. SNP by merits."""
    genotypes, animals = genomic.g.genotypes, len(genomic.pedigree)
    inverse, counts = invert(genomic.blended()).inverse, genotypes.counts()
    centre, out = 2 * genotypes.frequencies, np.empty((genotypes.shape[1], len(readout.merits)))
    for k, merit in enumerate(readout.merits):
        rows = readout.matrix[readout.deviations.start + k * animals + genomic.genotyped]
        errors = np.hstack(  # a few columns at a time, since each is as long as all equations
            [
                rows @ posterior.factor.solve(rows[s : s + LANES].T.toarray())
                for s in range(0, len(inverse), LANES)
            ]
        )
        variance = merit.weights @ posterior.covariances[GENETIC] @ merit.weights
        explained = variance * inverse - inverse @ errors @ inverse
        for first in range(0, len(out), _BLOCK):
            part = slice(first, first + _BLOCK)
            z = genomic.g.recentred(np.where(counts[:, part] == MISSING, centre[part], counts[:, part]) - 1)
            known = genomic.snp_share * (z * (explained @ z)).sum(axis=0)
            out[part, k] = np.sqrt(genomic.snp_share * np.maximum(variance - known, 0))
    return out
