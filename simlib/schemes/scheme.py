"""The breeder's verbs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pydantic import ValidationError

from simlib.errors import InputError, some
from simlib.genetics.genotypes import Genotypes
from simlib.io.export import pedigree_table
from simlib.numerics import memory
from simlib.schemes.model_options import StudyModel
from simlib.simulation import mating, meiosis
from simlib.simulation.achieved import achieved
from simlib.simulation.design import BreedingDesign, Founders, Mating, Sexes
from simlib.simulation.flock import Animals, Flock
from simlib.simulation.founder_pool import FounderPool
from simlib.simulation.population import Population
from simlib.simulation.selection import best_first, within_limit

Merit: TypeAlias = pd.Series | np.ndarray  # by identifier, or one value for each of the animals in hand


class Scheme:
    """One population that is being bred. All its state is here, its random numbers included.

    `threshbreed.scheme` makes one. Each kind of chance has its own stream, so that who is genotyped, say,
    does not alter the animals. `rng` is for your own rules.
    """

    def __init__(
        self,
        pool: FounderPool,
        stream: Callable[[str], np.random.Generator],
        model_defaults: Mapping[str, Any],
        name: str = BreedingDesign().name,
    ) -> None:
        suffix = "" if name == BreedingDesign().name else f" {name}"
        self._pool, self._flock, self._defaults = pool, Flock(pool), model_defaults
        purposes = ("founding", "pairing", "meioses", "environments", "sampling", "housing")
        self._streams = dict(zip(purposes, stream(f"breeding{suffix}").spawn(len(purposes)), strict=True))
        self.rng = stream(f"selection{suffix}")

    def founders(self, sires: int, dams: int, sources: Sequence[Founders] = ()) -> Animals:
        """Generation 0, drawn from the history. A scheme has one such group, which you may split."""
        if len(self._flock):
            raise InputError("the scheme has its founders already; split them to breed several lines")
        plan = _plan(sires=sires, dams=dams, founders=list(sources))
        cohort = self._pool.founders(plan, self._streams["founding"], self._streams["environments"])
        values = {
            name: cohort.animals[name].to_numpy() for name in ("number", "male", *self._pool.traits.inborn)
        }
        unknown = {"sire": -1, "dam": -1, "generation": 0, "litter": 0, "herd": 0, "sib": False}
        return self._flock.add(values | unknown, cohort.haplotypes)

    def mate(
        self,
        parents: Animals,
        litter_size: int = 1,
        *,
        other_litters: Sequence[tuple[int, float]] = (),
        male_share: float = 0.5,
        sexes: Sexes = "random",
        sibs: float = 0,
        herds: int = 1,
        design: Mating = "random",
        on: Merit | None = None,
        generation: int | None = None,
    ) -> Animals:
        """A litter from each female among the parents. The keywords are as the settings of `breeding`.

        `design` is `breeding.mating`, and `on` what like and unlike compare. Each call is the next
        generation, unless `generation` says which.
        """
        flock, pool = self._flock, self._pool
        pairing, housing = self._streams["pairing"], self._streams["housing"]
        sires_first = np.argsort(~self._own(parents).male, kind="stable")
        merit = self._values(parents, on, design in ("like", "unlike"))[sires_first]
        parents = parents[sires_first]
        if len(barred := parents[~parents.candidate]):
            raise InputError(
                f"animals {some(barred.ids)} cannot breed: they are dead, or set aside for tests"
            )
        plan = _plan(
            sires=parents.male.sum(),
            dams=(~parents.male).sum(),
            litter_size=litter_size,
            other_litters=other_litters,
            male_share=male_share,
            sexes=sexes,
            sibs=sibs,
            herds=herds,
            mating=design,
        )
        numbers, polygenes = flock.columns["number"][parents.rows], flock.values("polygene", parents.rows)
        born = flock.columns["generation"]
        if generation is not None and (generation % 1 or generation <= born[parents.rows].max()):
            raise InputError("generation must be a whole number above those of the parents")
        memory.require(
            plan.born * (300 + 16 * parents.source.shape[1]), f"a generation of {plan.born:,} animals"
        )
        sizes = mating.litter_sizes(plan, pairing)
        sires, dams = mating.parents_of_young(
            plan, sizes, merit, lambda: pool.herdbook.relationships(numbers), pairing
        )
        young = meiosis.offspring(
            parents.source, parents.places[sires], parents.places[dams], pool.genome, self._streams["meioses"]
        )
        litter = dams - plan.sires
        levels = {"litter": litter, "herd": (housing.permutation(plan.dams) % herds)[litter]}
        f = pool.herdbook.inbreeding(numbers) if pool.traits.polygenic else np.zeros(len(parents))
        values: dict[str, Any] = pool.traits.of_young(
            young,
            levels,
            flock.values("tbv", parents.rows[dams]),
            (polygenes[sires] + polygenes[dams]) / 2,
            0.5 - (f[sires] + f[dams]) / 4,
            self._streams["environments"],
        )
        values |= {name: flock.columns[name].max() + 1 + own for name, own in levels.items()}
        values |= {
            "number": pool.herdbook.register(numbers[sires], numbers[dams]),
            "sire": parents.rows[sires],
            "dam": parents.rows[dams],
            "generation": born.max() + 1 if generation is None else int(generation),
            "male": mating.males(plan, dams, pairing),
            "sib": mating.sibs(plan, dams, housing),
        }
        return flock.add(values, young)

    def record(self, animals: Animals, traits: str | Iterable[str] | None = None) -> None:
        """Record these traits, or all, on those of the animals that each trait's `recorded` admits."""
        known = list(self._pool.traits.components.traits)
        names = known if traits is None else [traits] if isinstance(traits, str) else list(traits)
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{unknown[0]} is none of the traits {', '.join(known)}")
        self._flock.record(self._own(animals).rows, names)

    def genotype(self, animals: Animals, count: int | None = None) -> None:
        """Genotype the animals, or `count` of them at random."""
        if count is not None:
            animals = animals[np.sort(self._streams["sampling"].permutation(len(animals))[:count])]
        self._flock.genotype(self._own(animals))

    def evaluate(self, **options: Any) -> pd.DataFrame:
        """EBV from the data so far, by animal: a column for each trait, the index, and TRAIT_maternal.

        The keywords are those of a study's `models`: the options of `fit`, `genotypes=True`, and
        `variance="simulated"`. Left out, the model is the one that the records follow.
        """
        from simlib.schemes.fitting import breeding_values  # a scheme without models starts sooner

        components = self._pool.traits.components
        chosen = StudyModel.of(options, components, self._defaults)
        return breeding_values(chosen, self.population().dataset(), components)

    def select(
        self,
        animals: Animals,
        on: Merit | None = None,
        *,
        sires: int = 0,
        dams: int = 0,
        sons_per_sire: int | None = None,
        daughters_per_sire: int | None = None,
        sons_per_litter: int | None = None,
        daughters_per_litter: int | None = None,
        or_fewer: bool = False,
    ) -> Animals:
        """The candidates of highest merit within the families' limits: the males, then the females.

        Without `on`, chance decides. An animal whose merit is missing is passed over.
        """
        animals, chosen = self._own(animals), []
        merit = self.rng.random(len(animals)) if on is None else self._values(animals, on, False)
        ranking = best_first(merit, animals.candidate & ~np.isnan(merit))
        fathers, litters = (self._flock.columns[name][animals.rows] for name in ("sire", "litter"))
        for sex, is_sex, needed, per_sire, per_litter in (
            ("sires", animals.male, sires, sons_per_sire, sons_per_litter),
            ("dams", ~animals.male, dams, daughters_per_sire, daughters_per_litter),
        ):
            best = within_limit(
                within_limit(ranking[is_sex[ranking]], litters, per_litter), fathers, per_sire
            )
            if len(best) < needed and not or_fewer:
                raise InputError(f"too few candidates: {needed} {sex} are needed, and there are {len(best)}")
            chosen.append(best[: max(needed, 0)])
        return animals[np.concatenate(chosen)].apart()

    def replace(self, parents: Animals, new: Animals, on: Merit | None = None) -> Animals:
        """The parents, with the new ones in place of as many of the lowest merit, or else of the oldest."""
        parents, new = self._own(parents), self._own(new)
        born = self._flock.columns["generation"][parents.rows]
        merit = born + self.rng.random(len(parents)) if on is None else self._values(parents, on, False)
        places, lowest = np.empty(len(new), int), np.nan_to_num(-merit, nan=np.inf, posinf=np.inf)
        for is_male in (True, False):
            entering = np.flatnonzero(new.male == is_male)
            leaving = best_first(lowest, parents.male == is_male)
            if len(entering) > len(leaving) or np.isin(new.rows, parents.rows).any():
                raise InputError(
                    "the new parents must be other animals than the old, and no more of either sex"
                )
            places[entering] = leaving[: len(entering)]
        return parents.with_others(places, new)

    def population(self) -> Population:
        """All that is known of the animals, the truth included."""
        if not len(self._flock):
            raise InputError("the scheme has no animals yet; start with its founders")
        return self._flock.population()

    @property
    def animals(self) -> pd.DataFrame:
        """What a breeder knows of each, by identifier. `candidate` says who may breed."""
        population = self.population()
        table = population.described().assign(dam=pedigree_table(population.pedigree)["dam"])
        return table.join(population.animals[["alive", "candidate"]]).set_index("id")

    @property
    def records(self) -> pd.DataFrame:
        """As `fit` and `validate` take them, with `pedigree` and `genotypes`."""
        return self.population().dataset().records

    @property
    def pedigree(self) -> pd.DataFrame:
        return pedigree_table(self.population().pedigree)

    @property
    def genotypes(self) -> Genotypes | None:
        return self.population().dataset().genotypes

    @property
    def truth(self) -> pd.DataFrame:
        """The true breeding values and the liabilities, by identifier."""
        return self.population().truth().set_index("id")

    def relationships(self, ids: Iterable[str]) -> pd.DataFrame:
        """The block of A of these animals."""
        labels = pd.Index(ids, name="id")
        rows = self.animals.index.get_indexer(labels)
        if (rows < 0).any():
            raise InputError(f"the scheme has no animals {some(labels[rows < 0])}")
        return pd.DataFrame(
            self._pool.herdbook.relationships(self._flock.columns["number"][rows]), labels, labels
        )

    def generations(self) -> pd.DataFrame:
        """The response, genetic variance, incidence and inbreeding, by trait and generation."""
        return achieved(self.population())

    def _own(self, animals: Animals) -> Animals:
        if not isinstance(animals, Animals) or animals.flock is not self._flock:
            raise InputError("the animals must be those that this scheme's founders, mate or select returned")
        return animals

    def _values(self, animals: Animals, on: Merit | None, is_needed: bool) -> np.ndarray:
        if isinstance(on, pd.Series):
            on = on.set_axis(on.index.astype(str)).reindex(animals.ids)
        values = np.full(len(animals), np.nan) if on is None else np.asarray(on, float)
        if values.shape != (len(animals),) or (is_needed and np.isnan(values).any()):
            raise InputError(
                "`on` must be a Series by identifier, or hold one number for each of the animals"
            )
        return values


def _plan(**values: Any) -> BreedingDesign:
    try:
        return BreedingDesign(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]} cannot be {problem['input']}: {problem['msg']}") from None
