"""The settings of a simulation. The defaults are those of Bermann et al. (2021). Quick to import."""

from graphlib import CycleError, TopologicalSorter
from math import ceil, floor
from typing import Annotated, Literal

from pydantic import Field, field_validator

from simlib.errors import InputError
from simlib.simulation.components import Components
from simlib.simulation.genome_design import GenomeDesign, HistoryDesign
from simlib.simulation.section import Count, Section
from simlib.simulation.trait_design import ONLY_TRAIT, Correlations, DefaultTrait, TraitDesign

HISTORY = "hp"  # the last historical generation, as a source of founders
POPULATION_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$"
# Beside these, a criterion may be a model of the study, or a user's function.
CRITERIA = ("ebv", "tm", "tmg", "phenotype", "tbv", "random")
Direction = Literal["high", "low"]
Mating = Literal["random", "gametes", "min_inbreeding", "max_inbreeding", "like", "unlike"]
Sexes = Literal["random", "exact", "exact_in_litter", "rounded_in_litter"]
FamilyLimit = Annotated[int, Field(ge=1)] | None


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
    sexes: Sexes = "random"
    """male_share is a probability (random), exact in a generation, exact_in_litter or rounded_in_litter."""
    sibs: float = Field(default=0, ge=0, lt=1)
    """The share of each litter that is set aside for tests, and never breeds."""
    herds: int = Field(default=1, ge=1)
    """The litters of each generation are dealt into so many herds."""
    mating: Mating = "random"
    """random, min_inbreeding, max_inbreeding, like or unlike; or gametes: new parents for each offspring."""
    mating_on: str = "phenotype"
    """What like and unlike compare."""
    generations: int = Field(default=10, ge=0, le=1000)
    """Generations after the founders. The last is focal."""
    sire_replacement: float = Field(default=0.25, ge=0, le=1)
    """The share of sires that the best young survivors replace in each generation."""
    dam_replacement: float = Field(default=0.25, ge=0, le=1)
    """The same for dams."""
    round_half: Literal["up", "down"] = "up"
    """up makes a quarter of 10 sires 3; down makes it 2."""
    too_few: Literal["stop", "cull_fewer"] = "stop"
    """With too few candidates: stop, or cull_fewer parents as QMSim does."""
    selection: str = "ebv"
    """ebv (BLUP of the liability), tm, tmg, phenotype, tbv, random, one of models, or module:function."""
    index: dict[str, float] = {}
    """The weight of each trait in the criterion. Without it, the model's own index or its first trait."""
    sons_per_sire: FamilyLimit = None
    """The most new sires from one sire in a generation."""
    daughters_per_sire: FamilyLimit = None
    """The most new dams from one sire."""
    sons_per_litter: FamilyLimit = None
    """The most new sires from one litter."""
    daughters_per_litter: FamilyLimit = None
    """The most new dams from one litter."""
    blup_variance: Literal["base", "newest"] = "base"
    """The genetic variance that ebv assumes: the base's, or the true one of the newest generation."""
    direction: Direction = "high"
    """Whether high or low values are the best."""
    culling: str | None = None
    """Which parents leave: null for the worst by selection, age for the oldest, or another criterion."""
    culled: Direction = "low"
    """Whether low or high values of that other criterion leave."""
    genotyped: list[Count] | None = None
    """The generations to genotype, if they are not the last ones."""
    reports: list[Report] = [Report(item="data"), Report(item="markers")]
    """What --format qmsim writes: entries of {item, generations, snp_code, maf}."""

    @field_validator("other_litters")
    @classmethod
    def _leaves_a_probability(cls, litters: list[tuple[int, float]]) -> list[tuple[int, float]]:
        if sum(p for _, p in litters) > 1 + 1e-9:
            raise ValueError("the probabilities add up to more than 1")
        return litters

    @property
    def litters(self) -> list[tuple[int, float]]:
        """Each litter size with its probability."""
        return [(self.litter_size, max(0, 1 - sum(p for _, p in self.other_litters))), *self.other_litters]

    @property
    def criteria(self) -> dict[str, str]:
        """Those in use, by the name of their setting."""
        named = {"selection": self.selection, "culling": self.culling}
        named["mating_on"] = self.mating_on if self.mating in ("like", "unlike") else None
        return {setting: criterion for setting, criterion in named.items() if criterion}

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
            rest = total - sum(e.count or 0 for e in entries)
            open_ended = sum(e.count is None for e in entries)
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
    who: Literal["all", "survivors", "candidates", "selected"] = "all"
    """all, survivors, candidates (those that may breed), or selected: the new parents, then the next best."""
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
    trait: DefaultTrait = DefaultTrait()
    """The QTL effects and, unless traits lists others, the one trait y."""
    traits: dict[str, TraitDesign] = {}
    """Several traits by name, in place of y. Each needs its kind."""
    correlations: Correlations = Correlations()
    """Between the traits, as {FIRST:SECOND: value}."""
    breeding: BreedingDesign = BreedingDesign()
    """The recorded population, in overlapping generations."""
    populations: list[BreedingDesign] = []
    """Other populations from the same history, each with the settings of breeding."""
    genotyping: GenotypingDesign = GenotypingDesign()
    """Who has SNP genotypes."""
    output: OutputDesign = OutputDesign()
    """What --format qmsim writes about the genome and the history."""

    @property
    def components(self) -> Components:
        """The traits with their covariances."""
        return Components.of(self.traits or {ONLY_TRAIT: self.trait.alone}, self.correlations)

    @property
    def has_several_alleles(self) -> bool:
        """Whether any locus may have other than two."""
        return {*self.genome.snp_alleles, *self.genome.qtl_alleles} != {2} or any(self.history.new_alleles)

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
        "Lower it or the incidence, or raise breeding.litter_size or the limits of the families"
    )


def too_few_segregating(evidence: str) -> InputError:
    """The error for a history that fixes too many loci."""
    return InputError(
        f"genome.min_segregating: too few loci segregate in the founders ({evidence}). "
        "Lower it, or raise history.sizes or history.mutation_rate"
    )
