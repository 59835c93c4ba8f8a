"""Who mates with whom, and the litters. Parents are known by their places: the sires, then the dams."""

from collections.abc import Callable

import numpy as np

from simlib.errors import InputError
from simlib.simulation.design import BreedingDesign


def litter_sizes(plan: BreedingDesign, rng: np.random.Generator) -> np.ndarray:
    """Of each dam."""
    if not plan.other_litters:
        return np.full(plan.dams, plan.litter_size)
    sizes, probabilities = zip(*plan.litters, strict=True)
    litters = rng.choice(sizes, plan.dams, p=probabilities)
    if not litters.any():
        raise InputError(f"breeding.other_litters: no dam of {plan.name} had offspring in one generation")
    return litters


def parents_of_young(
    plan: BreedingDesign,
    litters: np.ndarray,
    merit: np.ndarray,
    relationships: Callable[[], np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The sire and the dam of each offspring. Unless gametes unite at random, sires share the dams equally.

    `merit` gives each parent's value for assortative mating, and `relationships` the block of A among them.
    """
    if plan.mating == "gametes":
        born = litters.sum()
        return rng.integers(plan.sires, size=born), plan.sires + rng.integers(plan.dams, size=born)
    mates, dams = rng.permutation(np.resize(rng.permutation(plan.sires), plan.dams)), np.arange(plan.dams)
    if plan.mating in ("like", "unlike"):
        values = merit.round(8)
        ranked = mates[np.lexsort((mates, values[mates] * (1 if plan.mating == "like" else -1)))]
        mates[np.argsort(values[plan.sires :], kind="stable")] = ranked
    elif plan.mating != "random":
        from scipy.optimize import linear_sum_assignment

        order = rng.permutation(dams)  # chance decides among equally good pairings
        costs = relationships()[np.ix_(plan.sires + order, mates)]
        mates[order] = mates[linear_sum_assignment(costs, maximize=plan.mating == "max_inbreeding")[1]]
    return np.repeat(mates, litters), np.repeat(plan.sires + dams, litters)


def males(plan: BreedingDesign, dams: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which offspring of these dams are male."""
    chance = rng.random(len(dams))
    if plan.sexes == "random":
        return chance < plan.male_share
    if plan.sexes == "rounded_in_litter":
        wanted = np.floor((plan.male_share * np.bincount(dams)).round(9) + 0.5)
        return place_in_family(dams, chance) < wanted[dams]
    return _exact_share(plan.male_share, dams, plan.sexes == "exact_in_litter", chance, rng)


def sibs(plan: BreedingDesign, dams: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which offspring of these dams are set aside for tests."""
    return _exact_share(plan.sibs, dams, True, rng.random(len(dams)), rng)


def place_in_family(families: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of each animal's family have a lower value."""
    order, places = np.lexsort((values, families)), np.empty(len(families), int)
    places[order] = np.arange(len(order)) - np.searchsorted(families[order], families[order])
    return places


def _exact_share(
    share: float, dams: np.ndarray, in_litter: bool, chance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Chance rounds a share that is no whole number."""
    # Along a queue of the litters in random order, one is marked when the expected count passes an integer.
    litter = rng.permutation(dams.max() + 1)[dams] * in_litter
    passed = np.floor(rng.random() + share * np.arange(len(dams) + 1))
    marked = np.empty(len(dams), bool)
    marked[np.lexsort((chance, litter))] = np.diff(passed) > 0
    return marked
