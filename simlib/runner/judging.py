"""A replicate's evaluations against each other, and against the truth."""

from numbers import Real

import numpy as np
import pandas as pd

from simlib.errors import OwnCodeError
from simlib.models.spec import INDEX
from simlib.runner.settings import Settings
from simlib.schemes import own_code
from simlib.schemes.model_options import rivals
from simlib.schemes.scales import scales
from simlib.simulation.population import Population
from simlib.simulation.trait_design import ONLY_TRAIT
from simlib.validation.evaluation import Evaluation
from simlib.validation.lr import lr_statistics

COLUMNS = ["model", "statistic", "estimated", "true", "lower", "upper", "realised", "trait", "scale"]


class Judge:
    """Each evaluation is held against the true values on its own model's scale."""

    def __init__(
        self, settings: Settings, number: int, population: Population, evaluations: list[Evaluation]
    ) -> None:
        self._settings, self._population = settings, population
        self._models = settings.study_models(number)
        self._evaluations = {(e.name, e.trait or ONLY_TRAIT): e for e in evaluations}
        records = population.described().dropna(how="all", subset=list(population.components.traits))
        self._ids = pd.Index(population.pedigree.ids)
        self._scales: dict[tuple[str, str], float] = {}
        self._truth: dict[tuple[str, str], pd.Series] = {}
        for name, chosen in self._models.items():
            model = chosen.model
            for trait, scale in zip(
                model.trait_names, scales(model, population.components, records), strict=True
            ):
                self._scales[name, trait] = scale
                self._truth[name, trait] = pd.Series(scale * population.tbv(trait), self._ids)
            if model.index:
                self._truth[name, INDEX] = sum(
                    w * self._truth[name, trait] for trait, w in model.index.items()
                )

    def statistics(self) -> pd.DataFrame:
        """Every statistic beside its true value. `scale` is the model's units in one of the trait's."""
        tables, paired = [], rivals(self._models)
        for (name, trait), evaluation in self._evaluations.items():
            rival = [self._evaluations[paired[name], trait]] if name in paired else []
            table = lr_statistics([*rival, evaluation], self._truth[name, trait]).rename(
                columns={"estimate": "estimated"}
            )
            further = self._further(evaluation, self._truth[name, trait])
            rows = [*table[table["model"] == name].to_dict("records"), *further]
            tables.append(
                pd.DataFrame(rows).assign(
                    model=name, trait=trait, scale=self._scales.get((name, trait), np.nan)
                )
            )
        return pd.concat(tables, ignore_index=True)[COLUMNS]

    def _further(self, evaluation: Evaluation, truth: pd.Series) -> list[dict]:
        """The accuracy that selection would have, and the user's own statistics."""
        true, rows = truth.reindex(evaluation.ids).to_numpy(), []
        true = true - true[evaluation.base].mean()
        if not self._settings.is_plain:
            animals = self._population.animals.set_axis(self._ids)
            young = animals.index[
                animals["candidate"] & (animals["generation"] == animals["generation"].max())
            ]
            known = pd.DataFrame({"ebv": evaluation.whole, "true": true}, evaluation.ids).reindex(young)
            rows.append({"statistic": "candidate_accuracy", "true": known.corr().iloc[0, 1]})
        for name, reference in self._settings.statistics.items():
            estimated, real = (
                own_code.call(reference, evaluation.partial[evaluation.focal], benchmark[evaluation.focal])
                for benchmark in (evaluation.whole, true)
            )
            if not isinstance(estimated, Real) or not isinstance(real, Real):
                raise OwnCodeError(f"{reference} must return one number")
            rows.append({"statistic": name, "estimated": float(estimated), "true": float(real)})
        return rows

    def trends(self) -> pd.DataFrame:
        """Each generation's mean true value and whole-data EBV, from the founders. As `focal`."""
        columns = {"true": self._truth[next(iter(self._evaluations))]}
        columns |= {e.name: pd.Series(unit * e.whole, e.ids) for e, unit in self._of_first_trait()}
        table = pd.DataFrame(columns).reindex(self._ids).set_axis(self._population.animals.index)
        means = table.groupby(self._population.animals["generation"]).mean()
        return means.assign(true=means["true"] - means["true"].iloc[0]).reset_index()

    def focal(self) -> pd.DataFrame:
        """The focal animals' EBV for the first model's first trait, on that model's scale."""
        return pd.concat(
            pd.DataFrame(
                {"model": e.name, "partial": unit * e.partial[e.focal], "whole": unit * e.whole[e.focal]}
            )
            for e, unit in self._of_first_trait()
        )

    def _of_first_trait(self) -> list[tuple[Evaluation, float]]:
        first = next(iter(self._evaluations))
        return [
            (e, self._scales[first] / self._scales[key])
            for key, e in self._evaluations.items()
            if key[1] == first[1]
        ]
