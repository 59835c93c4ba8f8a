"""The tables of `validate`, from one or two models' fits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from simlib.models.fitted import Fit
from simlib.models.spec import INDEX
from simlib.validation.evaluation import Evaluation, Split, Validation
from simlib.validation.held_out import held_out_checks, held_out_table
from simlib.validation.lr import lr_statistics
from simlib.validation.scores import COLUMNS, paired_differences


class Run(NamedTuple):
    """One model without and with genotypes, as far as the data have them. Records are indexed by line."""

    records: pd.DataFrame
    split: Split
    validations: list[Validation]

    @property
    def traits(self) -> list[str]:
        """Those that have held-out records."""
        names = self.validations[0].whole.model.trait_names
        return [name for name in names if self.records[name][self.split.held_out].notna().any()]

    def by_trait(self) -> dict[str, list[Evaluation]]:
        """Each trait's evaluations, and the index's, with the pedigree model's first."""
        model = self.validations[0].whole.model
        names = [*model.trait_names, *([INDEX] if model.index else [])]
        return {name: [each.evaluations[k] for each in self.validations] for k, name in enumerate(names)}

    def held_out(self, trait: str) -> list[pd.DataFrame]:
        """For each model. The pedigree model's other effects adjust the records for all."""
        return [
            held_out_table(self.records, self.split, trait, v, self.validations[0]) for v in self.validations
        ]


def of_evaluations(by_trait: dict[str, list[Evaluation]]) -> dict[str, pd.DataFrame]:
    """Those that need only the EBV."""
    return {
        "validation": _stacked({t: lr_statistics(own).drop(columns="true") for t, own in by_trait.items()}),
        "focal": _stacked({trait: pd.concat(map(_focal_table, own)) for trait, own in by_trait.items()}),
    }


def of_fits(run: Run) -> dict[str, pd.DataFrame]:
    """Those that need the fits."""
    predictive, calibration = {}, {}
    for trait in run.traits:
        late, checks = run.held_out(trait), {}
        for k, validation in enumerate(run.validations):
            checks[validation.name] = held_out_checks(
                run.records, trait, validation, late[k], late[0] if k else None
            )
        predictive[trait] = _named({name: own[0] for name, own in checks.items()}, "model")
        calibration[trait] = _named({name: own[1] for name, own in checks.items()}, "model")
    found = {
        "variances": _named({v.name: v.whole.variances for v in run.validations}, "model"),
        "predictive": _stacked(predictive),
        "calibration": _stacked(calibration),
    }
    sampled = {v.name: _diagnostics(v) for v in run.validations if v.whole.diagnostics is not None}
    return found | {"diagnostics": _named(sampled, "model")} if sampled else found


def comparison(first: Run, second: Run) -> pd.DataFrame:
    """The second model's scores less the first's, on the held-out records that both have."""
    rows = []
    pairs = [(0, 0), (1, 1)] if len(first.validations) == len(second.validations) == 2 else [(-1, -1)]
    for trait in (trait for trait in first.traits if trait in second.traits):
        ours, theirs = first.held_out(trait), second.held_out(trait)
        for k, j in pairs:
            names = {"model": second.validations[j].name, "rival": first.validations[k].name}
            rows += [(*names.values(), *row, trait) for row in paired_differences(theirs[j], ours[k])]
    return pd.DataFrame(rows, columns=["model", "rival", *COLUMNS, "trait"])


def without_variance(free: Fit, by_trait: dict[str, list[Evaluation]]) -> set[str]:
    """The traits whose genetic variance may be 0, in every model that estimated it."""
    found = set()
    for (trait, evaluations), variance in zip(by_trait.items(), free.genetic_variances, strict=True):
        lower = np.array([variance.lower, *(evaluation.variance_limits[0] for evaluation in evaluations)])
        if (lower == 0).any() and not (lower > 0).any():
            found.add(trait)
    return found


def leak_note(whole: Fit) -> str:
    if whole.variances["lower"].isna().all():
        return "The variances were given, so no held-out record has touched the partial EBV."
    return (
        "Variances were estimated from the whole data and then held for the partial fit, as in "
        "Bermann et al. (2021). Through them alone, the held-out records touch the partial EBV; "
        "--variance shuts that path."
    )


def notes_of_fits(validations: list[Validation]) -> list[str]:
    """Each note once, marked with its models unless all have it."""
    owners: dict[str, list[str]] = {}
    for validation in validations:
        for note in validation.whole.notes:
            owners.setdefault(note, []).append(validation.name)
    return [
        note if len(names) == len(validations) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    ]


def _diagnostics(validation: Validation) -> pd.DataFrame:
    partials = validation.partials
    fits = {f"partial {k}" if len(partials) > 1 else "partial": fit for k, fit in enumerate(partials, 1)}
    return _named(
        {data: fit.diagnostics for data, fit in (fits | {"whole": validation.whole}).items()}, "data"
    )


def _named(tables: Mapping[str, pd.DataFrame | None], column: str) -> pd.DataFrame:
    """One table, with their names in its first column."""
    return pd.concat(tables, names=[column]).reset_index(column).reset_index(drop=True)


def _stacked(by_trait: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table.assign(trait=trait) for trait, table in by_trait.items()], ignore_index=True)


def _focal_table(evaluation: Evaluation) -> pd.DataFrame:
    rows = evaluation.focal
    columns = {"partial": evaluation.partial[rows], "whole": evaluation.whole[rows]}
    return pd.DataFrame({"id": evaluation.ids[rows], "model": evaluation.name} | columns)
