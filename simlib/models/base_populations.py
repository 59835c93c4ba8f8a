"""A pedigree's unknown parents as metafounders, for users' data and for a study's models."""

from simlib.errors import InputError, some
from simlib.genetics import metafounders
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.models.parameters import positive_definite
from simlib.models.spec import Covariance


def with_base_populations(
    pedigree: Pedigree, genotypes: Genotypes | None, given: Covariance | None
) -> tuple[Pedigree, str]:
    """Their relationships are `given`, or come from the genotypes. Also returns their names."""
    pedigree = metafounders.all_grouped(pedigree)
    names = some(pedigree.groups, 20)
    if given is not None:
        gamma = positive_definite(given, len(pedigree.groups), f"--gamma of the metafounders {names}")
    elif genotypes is None:
        raise InputError("--metafounders needs --genotypes to estimate their relationships, or --gamma")
    else:
        gamma = metafounders.estimate_gamma(pedigree, genotypes)
    return metafounders.with_metafounders(pedigree, gamma), names
