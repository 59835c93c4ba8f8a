"""The one simulator of traits: from genes and environments to liabilities, and from those to records."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from simlib.simulation.components import Components
from simlib.simulation.genome import Genome
from simlib.simulation.qtl import Architecture, draw_effects
from simlib.simulation.trait_design import DefaultTrait, TraitDesign, column

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Traits:
    """An animal's `latent` value of each trait is settled at birth. It shows as its liability if recorded."""

    components: Components
    qtl: Architecture
    polygenic: float

    @classmethod
    def drawn(
        cls,
        components: Components,
        design: DefaultTrait,
        genome: Genome,
        base: np.ndarray,
        rng: np.random.Generator,
    ) -> "Traits":
        """With QTL effects that are scaled in the haplotypes `base`."""
        effects = np.column_stack(
            [draw_effects(genome.take(genome.is_qtl), design, rng) for _ in components.merits]
        )
        covariance = components.genetic * (1 - design.polygenic)
        return cls(
            components, Architecture.scaled(base, genome.qtl_columns, effects, covariance), design.polygenic
        )

    @property
    def inborn(self) -> list[str]:
        """The columns that an animal takes along to another population."""
        merits, traits = self.components.merits, self.components.traits
        genetic = [column(kind, name) for kind in ("tbv", "polygene") for name in merits]
        return [*genetic, *(column(kind, name) for kind in ("latent", "liability") for name in traits)]

    def of_founders(self, haplotypes: np.ndarray, male: np.ndarray, rng: np.random.Generator) -> Columns:
        """Each is of its own litter and herd, and alive. Its liabilities show, but it has no records."""
        count, living = len(male), np.ones(len(male), bool)
        unknown = np.zeros((count, len(self.components.merits)))
        levels = dict.fromkeys(self.components.shared, np.arange(count))
        values = self.of_young(haplotypes, levels, unknown, unknown, np.ones(count), rng)
        values |= {"male": male, "sib": ~living, "alive": living, "candidate": living}
        for name, trait in self.components.traits.items():
            shown = is_recorded(trait, values)
            values[column("liability", name)] = np.where(shown, values[column("latent", name)], np.nan)
        return values

    def of_young(
        self,
        haplotypes: np.ndarray,
        levels: Mapping[str, np.ndarray],
        dams: np.ndarray,
        parent_average: np.ndarray,
        mendelian: np.ndarray,
        rng: np.random.Generator,
    ) -> Columns:
        """tbv, polygene and latent. `dams` are the true values of each animal's dam.

        The polygene is the `parent_average` plus a term with the share `mendelian` of its base variance.
        """
        components, count = self.components, len(dams)
        surroundings, polygenes = self.environments(levels, count, rng), np.zeros(dams.shape)
        if self.polygenic:
            sampling = _normals(self.polygenic * components.genetic, count, rng)
            polygenes = parent_average + np.sqrt(mendelian)[:, None] * sampling
        tbv = self.qtl.breeding_values(haplotypes) + polygenes
        latent = tbv[:, : len(components.traits)] + dams @ components.from_dam + surroundings
        tables = {"tbv": tbv, "polygene": polygenes, "latent": latent}
        return {
            column(kind, name): values
            for kind, table in tables.items()
            for name, values in zip(components.merits, table.T, strict=False)  # the traits come first
        }

    def environments(
        self, levels: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Records by traits: the mean, the effects of each record's `levels` (from 0), and its residual."""
        components = self.components
        values = np.array([[trait.mean for trait in components.traits.values()]])
        for group, covariance in components.shared.items():
            if covariance.any():
                values = values + _normals(covariance, levels[group].max() + 1, rng)[levels[group]]
        return values + _normals(components.residual, count, rng)


def is_recorded(trait: TraitDesign, animals: Mapping[str, np.ndarray]) -> np.ndarray:
    """Which animals have a record, from their columns male, sib and alive."""
    male, sib = animals["male"], animals["sib"]
    are = {"all": male | ~male, "males": male, "females": ~male, "sibs": sib, "candidates": ~sib}
    are["survivors"] = animals["alive"]
    return np.all([are["all"], *(are[who] for who in trait.conditions)], axis=0)


def as_records(trait: TraitDesign, liabilities: np.ndarray) -> np.ndarray:
    """The values of a linear trait, or else the categories from 0."""
    if trait.kind == "linear":
        return liabilities
    below = np.cumsum(trait.category_shares)[:-1]
    if trait.threshold == "fixed":
        base = NormalDist(0, trait.variance**0.5)
        return 1.0 * np.searchsorted([base.inv_cdf(share) for share in below], liabilities)
    ranks = np.argsort(np.argsort(liabilities))
    return 1.0 * np.searchsorted(np.round(below * len(ranks)), ranks, side="right")


def _normals(covariance: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Drawn as correlations, so that the traits' units make no difference."""
    sd = np.sqrt(np.diag(covariance))
    unit = np.where(sd > 0, sd, 1)
    correlations = covariance / np.outer(unit, unit) + np.diag(sd == 0)
    return rng.standard_normal((count, len(sd))) @ np.linalg.cholesky(correlations).T * sd
