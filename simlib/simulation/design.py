"""The settings of a simulation. The defaults are those of Bermann et al. (2021). Quick to import."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from math import ceil, floor
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from simlib.errors import InputError
from simlib.simulation.theory import sizes_by_generation


class Section(BaseModel):
    """A group of settings. Each field's docstring is its comment in `threshbreed init`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


HISTORY = "hp"  # the last historical generation, as a source of founders
POPULATION_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$"
Count = Annotated[int, Field(ge=0, le=10**12)]
Criterion = Literal["ebv", "tm", "tmg", "phenotype", "tbv", "random"]
Direction = Literal["high", "low"]
Scatter = Literal["random", "random_once"]


class Layout(Section):
    """The SNP, or the QTL, of each of the next `chromosomes`. Listed positions are in cM."""

    chromosomes: int = Field(default=1, ge=1, le=10_000)
    loci: Count
    positions: Scatter | Literal["even"] | list[Annotated[float, Field(ge=0)]] = "random"


class Founders(Section):
    """Where founders of one sex come from. Without a count, all that the other entries leave."""

    sex: Literal["male", "female"]
    count: Count | None = None
    population: str = HISTORY
    generation: Count | None = None
    selection: Literal["ebv", "phenotype", "tbv", "random"] = "random"
    direction: Direction = "high"


class Report(Section):
    """A file of a population in QMSim's layout. Without generations, it covers all."""

    item: Literal["data", "ebv", "stat", "markers", "qtl", "allele_freq", "ld"]
    generations: list[Count] | None = None
    snp_code: bool = True
    maf: float = Field(default=0, ge=0, le=0.5)


class GenomeDesign(Section):
    karyotype: str | Annotated[list[Annotated[float, Field(gt=0, le=10_000)]], Field(min_length=1)] = (
        "chicken"
    )
    """chicken, cattle, a CSV file with the column bp or cM, or a list of chromosome lengths in cM."""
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
    """Recurrent mutation per locus and generation, in the history only."""
    qtl_mutation_rate: float | None = Field(default=None, ge=0, le=0.1)
    """The same for the QTL, if it differs."""
    snp_frequencies: Literal["half"] | Scatter = "half"
    """In generation 0: half, random (uniform), or random_once (the same in all replicates)."""
    qtl_frequencies: Literal["half"] | Scatter = "half"
    """The same for the QTL."""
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


class TraitDesign(Section):
    heritability: float = Field(default=0.3, gt=0, lt=1)
    """Of the liability, in the founders unless trait.base says otherwise."""
    incidence: float = Field(default=0.07, gt=0, lt=1)
    """The share of each generation that dies: those of lowest liability."""
    effects: Literal["gamma", "normal", "uniform"] = "gamma"
    """The distribution of QTL effects: gamma, normal or uniform. Signs are random."""
    gamma_shape: float = Field(default=0.4, gt=0)
    """The shape of the gamma distribution."""
    variance: float = Field(default=1, ge=1e-6, le=1e12)
    """Of the liability. It sets the unit, and nothing else."""
    polygenic: float = Field(default=0, ge=0, le=1)
    """The share of the genetic variance that comes from an infinitesimal polygene, not from the QTL."""
    base: Literal["founders", "history"] = "founders"
    """Where the mean is 0 and the heritability holds: founders, or history for its last generation."""
    recorded: Literal["all", "females"] = "all"
    """Who has a liability and a record: all, or females."""
    lethal: bool = True
    """false lets the animals below the threshold breed."""


class BreedingDesign(Section):
    name: str = Field(default="p1", pattern=POPULATION_NAME)
    """Names the population and its files in QMSim's layout."""
    sires: Count = Field(default=10, ge=1)
    """Sires in each generation."""
    dams: Count = Field(default=4_500, ge=1)
    """Dams in each generation."""
    founders: list[Founders] = []
    """Entries of {sex, count, population, generation, selection, direction}. [] draws from the history."""
    litter_size: Count = Field(default=1, ge=1)
    """Offspring per dam and generation."""
    other_litters: list[tuple[Count, Annotated[float, Field(ge=0, le=1)]]] = []
    """Pairs of [size, probability]. litter_size takes the remaining probability."""
    male_share: float = Field(default=0.5, ge=0, le=1)
    """Of the offspring."""
    sexes: Literal["random", "exact", "exact_in_litter"] = "random"
    """Whether male_share is a probability (random), or exact in each generation, or exact_in_litter."""
    mating: Literal["random", "gametes", "min_inbreeding", "max_inbreeding", "like", "unlike"] = "random"
    """random, min_inbreeding, max_inbreeding, like or unlike; or gametes: new parents for each offspring."""
    mating_on: Criterion = "phenotype"
    """What like and unlike compare."""
    generations: int = Field(default=10, ge=0, le=1000)
    """Generations after the founders. The last is focal."""
    sire_replacement: float = Field(default=0.25, ge=0, le=1)
    """The share of sires that the best young survivors replace in each generation."""
    dam_replacement: float = Field(default=0.25, ge=0, le=1)
    """The same for dams."""
    round_half: Literal["up", "down"] = "up"
    """up makes a quarter of 10 sires 3; down makes it 2."""
    selection: Criterion = "ebv"
    """ebv (BLUP of the liability), tm or tmg (threshold model's EBV), phenotype, tbv or random."""
    blup_variance: Literal["base", "newest"] = "base"
    """The genetic variance that ebv assumes: the base's, or the true one of the newest generation."""
    direction: Direction = "high"
    """Whether high or low values are the best."""
    culling: Criterion | Literal["age"] | None = None
    """Which parents leave: null for the worst by selection, age for the oldest, or another criterion."""
    culled: Direction = "low"
    """Whether low or high values of that other criterion leave."""
    genotyped: list[Count] | None = None
    """The generations to genotype, if they are not the last ones."""
    reports: list[Report] = [Report(item="data"), Report(item="markers")]
    """What --format qmsim writes: entries of {item, generations, snp_code, maf}."""

    @property
    def litters(self) -> list[tuple[int, float]]:
        """Each litter size with its probability."""
        return [(self.litter_size, max(0, 1 - sum(p for _, p in self.other_litters))), *self.other_litters]

    @property
    def born(self) -> int:
        """Animals in each generation, on average."""
        return round(self.dams * sum(size * p for size, p in self.litters))

    @property
    def sources(self) -> list[Founders]:
        """`founders` with every count filled in, the males first."""
        sources = []
        for sex, total in (("male", self.sires), ("female", self.dams)):
            entries = [e for e in self.founders if e.sex == sex] or [Founders.model_validate({"sex": sex})]
            rest, open_ended = (
                total - sum(e.count or 0 for e in entries),
                sum(e.count is None for e in entries),
            )
            if rest < 0 or open_ended > 1 or (rest and not open_ended):
                raise InputError(f"breeding.founders: the counts of {sex}s must add up to {total}")
            sources += [e.model_copy(update={"count": rest}) if e.count is None else e for e in entries]
        return sources

    @property
    def replaced(self) -> tuple[int, int]:
        """Sires and dams that leave in each generation."""
        sires, dams = (
            floor(round(count, 9) + 0.5) if self.round_half == "up" else ceil(round(count, 9) - 0.5)
            for count in (self.sires * self.sire_replacement, self.dams * self.dam_replacement)
        )
        return sires, dams


class GenotypingDesign(Section):
    generations: int = Field(default=3, ge=0)
    """How many of the last generations are genotyped. 0 leaves out TMG."""
    who: Literal["all", "survivors", "selected"] = "all"
    """all, survivors, or selected: the new parents, then the next best survivors."""
    per_generation: int | None = Field(default=None, ge=1)
    """How many of those, drawn at random unless selected. null is all of them, or the new parents alone."""


class OutputDesign(Section):
    title: str = ""
    """Heads the summaries."""
    files: list[Literal["linkage_map", "allele_effect", "hp_stat"]] = ["linkage_map", "allele_effect"]
    """Any of linkage_map, allele_effect and hp_stat."""
    homozygosity_every: int | None = Field(default=None, ge=1)
    """List the history's expected homozygosity at this step of generations."""


class SimulationDesign(Section):
    genome: GenomeDesign = GenomeDesign()
    """Chromosomes and loci."""
    history: HistoryDesign = HistoryDesign()
    """The random-mating population that the founders come from."""
    trait: TraitDesign = TraitDesign()
    """The liability and its threshold."""
    breeding: BreedingDesign = BreedingDesign()
    """The recorded population, in overlapping generations."""
    populations: list[BreedingDesign] = []
    """Other populations from the same history, each with the settings of breeding."""
    genotyping: GenotypingDesign = GenotypingDesign()
    """Who has SNP genotypes."""
    output: OutputDesign = OutputDesign()
    """What --format qmsim writes about the genome and the history."""

    def plans(self, everyone: bool = True) -> list[BreedingDesign]:
        """The populations, each after its sources. Without `everyone`, just `breeding` and its sources."""
        plans = {plan.name: plan for plan in (*self.populations, self.breeding)}
        sources = {
            name: sorted(plans.keys() & {e.population for e in plan.founders}) for name, plan in plans.items()
        }
        try:
            order = list(TopologicalSorter(sources).static_order())
        except CycleError as error:
            raise InputError(f"breeding.founders: {error.args[1][0]} descends from itself") from None
        needed = set(order if everyone else [self.breeding.name])
        for name in reversed(order):
            needed.update(sources[name] if name in needed else ())
        return [plans[name] for name in order if name in needed]

    def genotyped(self, plan: BreedingDesign) -> set[int]:
        """The generations of a population that have genotypes."""
        if plan.genotyped is not None:
            return set(plan.genotyped)
        return set(range(plan.generations + 1)[::-1][: self.genotyping.generations])

    @property
    def last_males(self) -> int:
        """In the last historical generation."""
        share = self.breeding.sires / (self.breeding.sires + self.breeding.dams)
        return round((self.history.last_male_share or share) * self.history.sizes[-1][1])


def too_few_candidates(sex: str, needed: int, supply: str) -> InputError:
    """The error for a replacement that the survivors cannot meet."""
    return InputError(
        f"breeding.{sex}_replacement: too few candidates. It needs {needed} new {sex}s, but {supply}. "
        "Lower it or trait.incidence, or raise breeding.litter_size"
    )


def too_few_segregating(evidence: str) -> InputError:
    """The error for a history that fixes too many loci."""
    return InputError(
        f"genome.min_segregating: too few loci segregate in the founders ({evidence}). "
        "Lower it, or raise history.sizes or history.mutation_rate"
    )
