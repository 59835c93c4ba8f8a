"""The settings of the genome and its history. Quick to import."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, field_validator

from simlib.errors import InputError
from simlib.simulation.section import Count, Section
from simlib.simulation.theory import sizes_by_generation

MOST_ALLELES = 64  # at the start of the history
AlleleCounts = Annotated[list[Annotated[int, Field(ge=1, le=MOST_ALLELES)]], Field(min_length=1)]
Mutations = Literal["recurrent", "new_allele"]
Scatter = Literal["random", "random_once"]


class Layout(Section):
    """The SNP, or the QTL, of each of the next `chromosomes`. Listed positions are in cM."""

    chromosomes: int = Field(default=1, ge=1, le=10_000)
    loci: Count
    positions: Scatter | Literal["even"] | list[Annotated[float, Field(ge=0)]] = "random"


class GenomeDesign(Section):
    karyotype: str | Annotated[list[Annotated[float, Field(gt=0, le=10_000)]], Field(min_length=1)] = (
        "chicken"
    )
    """chicken, cattle, pig, sheep, salmon, a CSV file with the column bp or cM, or a list of cM."""
    map: Literal["physical", "genetic"] = "physical"
    """physical takes 1 cM per Mb of a karyotype's bp; genetic takes its cM."""
    snps: Count = 41_989
    """SNP in all."""
    qtl: Count = 9_505
    """QTL in all. They are not on the SNP panel."""
    snp_layout: Scatter | list[Layout] = "random"
    """random, random_once (the same in all replicates), or a list of {chromosomes, loci, positions}."""
    qtl_layout: Scatter | list[Layout] = "random"
    """The same for the QTL."""
    snp_alleles: AlleleCounts = [2]
    """Each SNP starts with one of these numbers of alleles."""
    qtl_alleles: AlleleCounts = [2]
    """The same for the QTL."""
    snp_allele_draw: Scatter = "random"
    """How that number is chosen: random, or random_once (the same in all replicates)."""
    qtl_allele_draw: Scatter = "random"
    """The same for the QTL."""
    min_segregating: float = Field(default=0.5, ge=0, le=1)
    """Stop if a smaller share of the SNP or of the QTL segregates in the founders."""

    def check_layouts(self) -> None:
        """Refuse a layout that does not fit the karyotype, if that lists lengths, or the number of loci."""
        for name, layout, total in (("snp", self.snp_layout, self.snps), ("qtl", self.qtl_layout, self.qtl)):
            if isinstance(layout, str) or isinstance(self.karyotype, str):
                continue
            setting, lengths = f"genome.{name}_layout", iter(self.karyotype)
            if sum(part.chromosomes for part in layout) != len(self.karyotype):
                raise InputError(f"{setting} must cover the {len(self.karyotype)} chromosomes, or be random")
            planned = sum(part.chromosomes * part.loci for part in layout)
            if total and not planned:
                raise InputError(f"{setting} has no place for {total} loci; set it to random")
            for part in layout:
                shortest = min(next(lengths) for _ in range(part.chromosomes))
                if isinstance(part.positions, list) and total:
                    if planned != total or len(part.positions) != part.loci:
                        raise InputError(f"{setting} needs one position for each locus; or set it to random")
                    if max(part.positions, default=0) > shortest:
                        raise InputError(f"{setting} has a position past the end of its chromosome")


class HistoryDesign(Section):
    engine: Literal["rescaled", "exact", "coalescent"] = "rescaled"
    """rescaled merges old generations; exact breeds every animal; coalescent uses msprime."""
    sizes: list[tuple[Annotated[int, Field(le=1_000_000)], Annotated[Count, Field(ge=2)]]] = Field(
        default=[(0, 50_000), (1000, 5_000)], min_length=1
    )
    """Pairs of [generation, animals], from generation 0. The size is linear in between."""
    mutation_rate: float = Field(default=2.5e-5, ge=0, le=0.1)
    """Mutation per locus and generation, in the history only."""
    qtl_mutation_rate: float | None = Field(default=None, ge=0, le=0.1)
    """The same for the QTL, if it differs."""
    snp_mutations: Mutations = "recurrent"
    """recurrent switches among a locus's alleles; new_allele makes one that it has not had."""
    qtl_mutations: Mutations = "recurrent"
    """The same for the QTL."""
    snp_frequencies: Literal["half"] | Scatter = "half"
    """In generation 0: half (equal), random, or random_once (the same in all replicates)."""
    qtl_frequencies: Literal["half"] | Scatter = "half"
    """The same for the QTL."""
    frequencies_per: Literal["locus", "allele"] = "locus"
    """Random ones are uniform at each locus; or each allele draws a uniform weight, as in QMSim."""
    male_share: float = Field(default=0.5, gt=0, lt=1)
    """Before the last generation. Another share than a half lowers the effective size."""
    last_male_share: float | None = Field(default=None, gt=0, lt=1)
    """In the last generation. null is the share of sires among the parents."""
    kept_maf: float | None = Field(default=None, ge=0, lt=0.5)
    """Keep only the loci that end above this minor allele frequency. null keeps the fixed ones too."""
    kept_snps: Count | None = None
    """Keep only so many of those SNP, drawn at random."""
    kept_qtl: Count | None = None
    """The same for the QTL."""

    @property
    def mutation_rates(self) -> tuple[float, float]:
        """Of the SNP, and of the QTL."""
        return (
            self.mutation_rate,
            self.mutation_rate if self.qtl_mutation_rate is None else self.qtl_mutation_rate,
        )

    @property
    def new_alleles(self) -> tuple[bool, bool]:
        """Whether mutation makes them: at the SNP, and at the QTL."""
        snps, qtl = self.mutation_rates
        return self.snp_mutations == "new_allele" and snps > 0, self.qtl_mutations == "new_allele" and qtl > 0

    @property
    def frequencies(self) -> tuple[str, str]:
        """Of the SNP, and of the QTL."""
        return self.snp_frequencies, self.qtl_frequencies

    @property
    def effective_sizes(self) -> list[int]:
        """Of every generation. The last breeds no further, so it has its full size."""
        *parents, last = sizes_by_generation(self.sizes)
        share = 4 * self.male_share * (1 - self.male_share)
        return [*(max(2, round(share * size)) for size in parents), last]

    @field_validator("sizes")
    @classmethod
    def _in_order(cls, sizes: list[tuple[int, int]]) -> list[tuple[int, int]]:
        if sizes[0][0] != 0 or any(a[0] >= b[0] for a, b in pairwise(sizes)):
            raise ValueError("the generations must start at 0 and increase")
        return sizes
