"""What a study's settings can rank animals on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simlib.errors import InputError, OwnCodeError
from simlib.models.spec import INDEX
from simlib.schemes import own_code
from simlib.schemes.model_options import SIMULATED
from simlib.schemes.scheme import Scheme
from simlib.simulation.design import BreedingDesign
from simlib.simulation.population import animal_ids
from simlib.simulation.selection import liability_blup, own_merit

_HELD: dict[str, Any] = {"variance": SIMULATED, "method": "ep"}
_BUILT_IN: dict[str, Mapping[str, Any]] = {"tm": _HELD, "tmg": _HELD | {"genotypes": True}}


class Criteria:
    """Each is worked out once for the data in hand. `forget` when there are more."""

    def __init__(self, scheme: Scheme, plan: BreedingDesign, models: Mapping[str, Mapping[str, Any]]) -> None:
        self._scheme, self._plan, self._models = scheme, plan, _BUILT_IN | dict(models)
        self._known: dict[str, np.ndarray] = {}

    def forget(self) -> None:
        self._known.clear()

    def merit(self, criterion: str, direction: str = "high") -> np.ndarray:
        """Of every animal, in order of birth. The values in this direction come out highest."""
        if criterion not in self._known:
            self._known[criterion] = self._worked_out(criterion)
        return self._known[criterion] if direction == "high" else -self._known[criterion]

    def _worked_out(self, criterion: str) -> np.ndarray:
        scheme, plan, population = self._scheme, self._plan, self._scheme.population()
        animals = population.animals
        if criterion in self._models:
            ebv = scheme.evaluate(**self._models[criterion])
            weights = plan.index or {INDEX if INDEX in ebv else ebv.columns[0]: 1}
            if lacking := [name for name in weights if name not in ebv]:
                raise InputError(f"breeding.index.{lacking[0]}: the model {criterion} gives no such EBV")
            merit = ebv[list(weights)] @ pd.Series(weights)
        elif own_code.is_reference(criterion):
            merit = own_code.call(criterion, scheme)
            if not isinstance(merit, pd.Series) or not merit.index.is_unique:
                raise OwnCodeError(f"{criterion} must return a Series of merits, indexed by the animals' id")
        else:
            if criterion == "ebv":
                animals = liability_blup(population, plan.blup_variance)
            return own_merit(animals, criterion, population.components.weights(plan.index), scheme.rng)
        return (
            merit.set_axis(merit.index.astype(str))
            .reindex(animal_ids(np.arange(len(animals))))
            .to_numpy(float)
        )
