"""Dairy sires and their daughters' records of mastitis and somatic cell score.

Bulls and their dams have haplotypes. A daughter has half her sire's breeding value and a residual, as
in a sire model. Nobody is selected on merit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics import bits
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.models.spec import Model, Trait
from simlib.simulation import diversity, meiosis
from simlib.simulation.achieved import by_generation
from simlib.simulation.components import Components
from simlib.simulation.genome import Genome
from simlib.simulation.meiosis import haplotype_rows
from simlib.simulation.population import Panel, animal_ids
from simlib.simulation.trait_design import DefaultTrait, TraitDesign
from simlib.simulation.traits import Traits, as_records
from simlib.studies.mastitis.design import DairyDesign

TRAITS = ("mastitis", "cell_score")
MASTITIS, CELL_SCORE = Trait(TRAITS[0], "binary"), Trait(TRAITS[1])
# The model that the records follow.
SIRE_MODEL = Model("sire", (MASTITIS, CELL_SCORE), ("year_season",), random=("herd_year",), sire_model=True)
SEASONS = 4
YEARS_IN_USE = {True: 2.5, False: 1.5}  # of a proven sire, and of another
SIRE_AGES, GRANDSIRE_AGES = (5, 8), (8, 11)  # years older than the bull, at least and at most
MEAN_CELL_SCORE = 3.0


@dataclass(frozen=True, eq=False)
class DairyPopulation:
    """Bulls in order of birth, and the daughters of all but the founders.

    Attributes
    ----------
    bulls
        sire and grandsire (rows, -1 if unknown), and the true breeding value of each of TRAITS.
    daughters
        sire (a row), year, year_season, herd_year and TRAITS.
    panels
        "ordinary" and "dense".
    """

    bulls: pd.DataFrame
    daughters: pd.DataFrame
    panels: Mapping[str, Genotypes]

    @property
    def pedigree(self) -> Pedigree:
        """Of the bulls."""
        ids = animal_ids(np.arange(len(self.bulls)))
        return Pedigree(ids, self.bulls["sire"].to_numpy(), self.bulls["grandsire"].to_numpy(), (), True)

    def achieved(self) -> pd.DataFrame:
        """By the bulls' generation in the pedigree. The incidence is that of mastitis in their daughters."""
        pedigree, daughters = self.pedigree, self.daughters
        cases = daughters["mastitis"].groupby(pedigree.depth[daughters["sire"]]).mean()
        tbv = {name: self.bulls[name].to_numpy() for name in TRAITS}
        return by_generation(pedigree.depth, pedigree.inbreeding, tbv, {"mastitis": cases})

    def dataset(self, least_daughters: int = 0, panel: str = "ordinary") -> Dataset:
        """What a breeder sees. With a restriction, the other sires lose their records and genotypes."""
        ids = animal_ids(np.arange(len(self.bulls)))
        pedigree = self.pedigree
        enough = np.bincount(self.daughters["sire"], minlength=len(ids)) >= least_daughters
        records = self.daughters[enough[self.daughters["sire"]]].reset_index(drop=True)
        if genotypes := self.panels.get(panel):
            genotypes = genotypes.take_animals(enough[pd.Index(ids).get_indexer(genotypes.ids)])
        return Dataset(
            records.assign(sire=ids[records["sire"]]), pedigree, genotypes, {"mastitis": ("0", "1")}
        )

    def truth(self) -> pd.DataFrame:
        """What no model may see: tbv is of mastitis, in residual SD as its EBV are."""
        values = {"tbv": self.bulls["mastitis"], "tbv_cell_score": self.bulls["cell_score"]}
        return pd.DataFrame({"id": animal_ids(np.arange(len(self.bulls))), **values})


def simulate_dairy(
    design: DairyDesign, trait: DefaultTrait, genome: Genome, ancestors: np.ndarray, rng: np.random.Generator
) -> DairyPopulation:
    """Plan each sire's daughters, breed the bulls to suit, and draw the records."""
    planning, effects, breeding, recording = rng.spawn(4)
    sires, daughters = _plan(design, planning)
    traits = Traits.drawn(_components(design, trait), trait, genome, ancestors, effects)
    panels = _choose_snps(design, genome, ancestors)
    bulls, genotypes = _breed(sires, traits, panels, genome, ancestors, breeding)
    daughters["sire"] += len(bulls) - len(sires)

    levels = {name: pd.factorize(daughters[name])[0] for name in traits.components.shared}
    values = bulls[list(TRAITS)].to_numpy()[daughters["sire"]] / 2 + traits.environments(
        levels, len(daughters), recording
    )
    for (name, recorded), liabilities in zip(traits.components.traits.items(), values.T, strict=True):
        daughters[name] = as_records(recorded, liabilities)
    return DairyPopulation(bulls, daughters, genotypes)


def _components(design: DairyDesign, trait: DefaultTrait) -> Components:
    """Mastitis is the upper category. The residual holds the genes that a daughter has not from her sire."""
    sire_model = {
        name: np.array([v[:2], v[1:]]) for name, v in design.covariances(trait.heritability).items()
    }
    mastitis = TraitDesign(kind="binary", incidence=1 - trait.incidence, threshold="by_generation")
    traits = dict(zip(TRAITS, (mastitis, TraitDesign(kind="linear", mean=MEAN_CELL_SCORE)), strict=True))
    shared = {"herd_year": sire_model["herd_year"], "year_season": design.year_season_sd**2 * np.eye(2)}
    return Components(traits, 4 * sire_model["genetic"], shared, sire_model["residual"])


def _plan(design: DairyDesign, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sires in order of first daughter (year, proven, genotyped), and the daughters without records."""
    length, others = design.last_year - design.first_year, design.sires - design.proven_sires
    proven = np.arange(design.sires) < design.proven_sires
    start = rng.uniform(0, length, design.sires)
    span = np.minimum(np.where(proven, YEARS_IN_USE[True], YEARS_IN_USE[False]), length - start)
    use = rng.lognormal(0, 1, design.sires)
    shares = (use * span)[proven]
    spare = design.proven_records - design.least_daughters * design.proven_sires
    counts = np.empty(design.sires, int)
    counts[proven] = design.least_daughters + rng.multinomial(spare, shares / shares.sum())
    # Each other sire has a first daughter, and places for more that stay below the restriction.
    places = np.repeat(np.arange(others), design.least_daughters - 2)
    filled = np.argsort(rng.exponential(size=len(places)) / use[~proven][places])
    filled = filled[: design.records - design.proven_records - others]
    counts[~proven] = 1 + np.bincount(places[filled], minlength=others)

    sire = np.repeat(np.arange(design.sires), counts)
    time, season = start[sire] + span[sire] * rng.random(len(sire)), np.empty(len(sire), int)
    edges = SEASONS * np.array([design.first_year, design.split_year, design.last_year]) + [2, 0, 2]
    early = design.proven_training_records
    for group, training in ((proven[sire], early), (~proven[sire], design.training_records - early)):
        rank = np.argsort(np.argsort(time[group]))
        season[group] = np.interp(rank + 0.5, [0, training, len(rank)], edges)
    year = season // SEASONS

    herd_year, size = np.empty(len(sire), int), rng.gamma(4, size=design.herd_years)
    for offset, herds in enumerate(np.array_split(np.arange(design.herd_years), length + 1)):
        rows = year == design.first_year + offset
        herd_year[rows] = 1 + rng.choice(herds, rows.sum(), p=size[herds] / size[herds].sum())

    genotyped = proven.copy()
    genotyped[rng.choice(np.flatnonzero(~proven), design.genotyped - design.proven_sires, replace=False)] = (
        True
    )
    first = np.minimum.reduceat(year, np.cumsum(counts) - counts)
    order = np.argsort(first, kind="stable")
    sires = pd.DataFrame({"year": first, "proven": proven, "genotyped": genotyped}).iloc[order]
    columns = {"sire": np.argsort(order)[sire], "year": year, "year_season": 10 * year + season % SEASONS + 1}
    daughters = pd.DataFrame(columns | {"herd_year": herd_year})
    return sires.reset_index(drop=True), daughters.sort_values(
        "year_season", kind="stable", ignore_index=True
    )


def _choose_snps(design: DairyDesign, genome: Genome, base: np.ndarray) -> dict[str, np.ndarray]:
    """Each panel, as indices among the genome's SNP."""
    p = diversity.frequencies(base, genome.snp_columns)
    common = np.flatnonzero(np.minimum(p, 1 - p) >= design.panel_maf)
    if len(common) < design.dense_snps:
        raise InputError(
            f"dairy.dense_snps is {design.dense_snps}, but only {len(common)} SNP reach dairy.panel_maf: "
            "raise genome.snps"
        )
    dense = common[np.arange(design.dense_snps) * len(common) // design.dense_snps]
    return {"ordinary": dense[np.arange(design.snps) * len(dense) // design.snps], "dense": dense}


def _breed(
    sires: pd.DataFrame,
    traits: Traits,
    panels: dict[str, np.ndarray],
    genome: Genome,
    base: np.ndarray,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, dict[str, Genotypes]]:
    """A bull's sire and his dam's sire are older proven sires, or founders. His dam's dam is a base cow."""
    founders = int(sires["proven"].sum())
    drawn = rng.permutation(len(base) // 2)
    stud, cows = base[haplotype_rows(drawn[:founders])], drawn[founders:]  # stud: haplotypes of bull sires
    stud_rows = np.arange(founders)
    stud_years = sires["year"].min() - GRANDSIRE_AGES[1] + np.arange(founders) * GRANDSIRE_AGES[1] // founders
    cohorts = [pd.DataFrame(traits.qtl.breeding_values(stud), columns=TRAITS).assign(sire=-1, grandsire=-1)]
    typed: dict[str, list[tuple[np.ndarray, ...]]] = {name: [] for name in panels}
    for year, cohort in sires.groupby("year"):
        count, own, rows = len(cohort), np.arange(len(cohort)), founders + cohort.index.to_numpy()
        sire, grandsire = (
            _of_age(year - stud_years, ages, count, rng) for ages in (SIRE_AGES, GRANDSIRE_AGES)
        )
        mates = len(stud_rows) + own
        dams = base[haplotype_rows(rng.choice(cows, count))]
        dams = meiosis.offspring(np.vstack([stud, dams]), grandsire, mates, genome, rng)
        young = meiosis.offspring(np.vstack([stud, dams]), sire, mates, genome, rng)
        values = pd.DataFrame(traits.qtl.breeding_values(young), columns=TRAITS)
        cohorts.append(values.assign(sire=stud_rows[sire], grandsire=stud_rows[grandsire]))

        proven = own[cohort["proven"]]
        for name, chosen in (("ordinary", own[cohort["genotyped"]]), ("dense", proven)):
            columns = genome.snp_columns[panels[name]]
            typed[name].append(
                (rows[chosen], *(bits.take_columns(young[2 * chosen + k], columns) for k in (0, 1)))
            )
        stud = np.vstack([stud, young[haplotype_rows(proven)]])
        stud_rows = np.append(stud_rows, rows[proven])
        stud_years = np.append(stud_years, [year] * len(proven))
    genotypes = {}
    for name, parts in typed.items():
        found = Panel(*map(np.concatenate, zip(*parts, strict=True))).genotypes(genome)
        genotypes[name] = replace(
            found, snps=found.snps[panels[name]], snp_map=found.places.iloc[panels[name]]
        )
    return pd.concat(cohorts, ignore_index=True), genotypes


def _of_age(ages: np.ndarray, limits: tuple[int, int], count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw among the bulls whose age is within the limits or, failing that, nearest to them."""
    distance = np.abs(ages - np.clip(ages, *limits))
    return rng.choice(np.flatnonzero(distance == distance.min()), count)
