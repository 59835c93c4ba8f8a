"""How many genotypes may be read."""

from simlib.errors import InputError
from simlib.numerics import memory

MOST_CALLS = 10**11  # 25 GB once packed


def refuse_size(name: object, animals: int, snps: int, whole: bool = True) -> None:
    """For a `whole` file that is still unread, or for the part of a text file that is read so far."""
    if animals * snps > MOST_CALLS:
        raise InputError(f"{name} is past the limit of {MOST_CALLS:,} calls (animals times SNP)")
    what = f"reading {'' if whole else 'just the first '}{animals:,} animals at {snps:,} SNP of {name}"
    memory.require((1 + whole) * animals * snps / 4, what)  # packed, and a copy after quality control
