"""The covariances that simulated traits are made of."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simlib.errors import InputError
from simlib.simulation.trait_design import MATERNAL_SUFFIX, Correlations, TraitDesign

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Components:
    """In the base population, and in each trait's own unit.

    Attributes
    ----------
    genetic
        Of the `merits`: the direct effects, and then the maternal ones.
    shared
        Of the environments that groups of animals share, such as "litter". Traits by traits, as `residual`.
    """

    traits: dict[str, TraitDesign]
    genetic: np.ndarray
    shared: dict[str, np.ndarray]
    residual: np.ndarray

    @classmethod
    def of(cls, traits: Mapping[str, TraitDesign], correlations: Correlations | None = None) -> "Components":
        """From the shares of each trait's variance."""
        given = correlations or Correlations()
        genetic = {name: trait.variance * trait.heritability for name, trait in traits.items()}
        genetic |= {name + MATERNAL_SUFFIX: trait.variance * trait.maternal for name, trait in traits.items()}
        both, count = _covariance("genetic", genetic, given.genetic), len(traits)
        shared = {
            group: _covariance(
                group,
                {name: t.variance * getattr(t, group) for name, t in traits.items()},
                getattr(given, group),
            )
            for group in ("litter", "herd")
        }
        residual = {}
        # An animal has half of its dam's direct effect, so their covariance counts once in its variance.
        for (name, trait), covariance in zip(traits.items(), np.diag(both, count), strict=True):
            share = 1 - trait.heritability - trait.maternal - trait.litter - trait.herd
            residual[name] = max(trait.variance * share - covariance, 0)
            if share - covariance / trait.variance < -_ROUNDING:
                raise InputError(
                    f"the heritability, maternal, litter and herd of {name} add up to more than 1"
                )
        kept = np.flatnonzero(np.diag(both))
        return cls(
            dict(traits), both[np.ix_(kept, kept)], shared, _covariance("residual", residual, given.residual)
        )

    @property
    def merits(self) -> list[str]:
        """The names of an animal's genetic values."""
        return [
            *self.traits,
            *(name + MATERNAL_SUFFIX for name, trait in self.traits.items() if trait.maternal),
        ]

    @property
    def from_dam(self) -> np.ndarray:
        """Merits by traits: what of a dam's genetic values enters her offspring's records."""
        return np.array(
            [[merit == name + MATERNAL_SUFFIX for name in self.traits] for merit in self.merits], float
        )

    @property
    def direct(self) -> np.ndarray:
        """The covariance of the direct genetic effects."""
        return self.genetic[: len(self.traits), : len(self.traits)]

    @property
    def maternal(self) -> np.ndarray:
        """That of the maternal ones, with zeros for a trait that has none."""
        return self.from_dam.T @ self.genetic @ self.from_dam

    @property
    def deciding_survival(self) -> list[str]:
        """The lethal traits or, without any, the first that has categories."""
        lethal = [name for name, trait in self.traits.items() if trait.lethal]
        return lethal or [name for name, trait in self.traits.items() if trait.kind != "linear"][:1]

    def weights(self, index: Mapping[str, float]) -> dict[str, float]:
        """Without an index, the first trait alone counts."""
        return dict(index) or {next(iter(self.traits)): 1}

    def to_json(self) -> str:
        traits = {name: trait.model_dump(mode="json") for name, trait in self.traits.items()}
        return json.dumps(vars(self) | {"traits": traits}, default=np.ndarray.tolist)

    @classmethod
    def from_json(cls, text: str) -> "Components":
        stored = json.loads(text)
        return cls(
            {name: TraitDesign(**trait) for name, trait in stored["traits"].items()},
            np.array(stored["genetic"]),
            {name: np.array(matrix) for name, matrix in stored["shared"].items()},
            np.array(stored["residual"]),
        )


def _covariance(kind: str, variances: Mapping[str, float], pairs: Mapping[str, float]) -> np.ndarray:
    names, given = list(variances), np.full((len(variances),) * 2, np.nan)
    for pair, value in pairs.items():
        first, _, second = (name.strip() for name in pair.partition(":"))
        if first not in names or second not in names or first == second:
            raise InputError(f"correlations.{kind}.{pair} must be FIRST:SECOND, two of {', '.join(names)}")
        a, b = names.index(first), names.index(second)
        if np.isfinite(given[a, b]):
            raise InputError(f"correlations.{kind}.{pair} is set twice")
        given[a, b] = given[b, a] = value
    sd = np.sqrt(list(variances.values()))
    correlations = np.eye(len(names)) + np.nan_to_num(given) * np.outer(sd > 0, sd > 0)
    if np.linalg.eigvalsh(correlations).min() < _ROUNDING:
        raise InputError(f"correlations.{kind} contradict each other: their matrix is not positive definite")
    return correlations * np.outer(sd, sd)
