"""The limits of genotype quality control. Plain values only, so this module is quick to import."""

from dataclasses import dataclass


@dataclass(frozen=True)
class QualityLimits:
    """Call rates, MAF and Hardy-Weinberg are as in Bermann et al. (2021); conflicts are as in BLUPF90.

    Attributes
    ----------
    call_rate, animal_call_rate
        Least share of calls, for a SNP and for an animal.
    maf
        Least minor allele frequency. At 0, even monomorphic SNP stay.
    hwe
        Greatest distance of the heterozygote frequency from 2pq.
    conflicts
        Greatest share of SNP at which a parent and its offspring are opposite homozygotes.
    duplicates
        Two samples are one if they have fewer differing calls than this, per heterozygous call. Full sibs
        have about 1 however inbred their line is. At 0 there is no search.
    blupf90_rules
        Leaves out the comparison with the sibs, which BLUPF90 does not make.
    """

    call_rate: float = 0.9
    animal_call_rate: float = 0.9
    maf: float = 0.05
    hwe: float = 0.15
    conflicts: float = 0.01
    duplicates: float = 0.1
    blupf90_rules: bool = False
