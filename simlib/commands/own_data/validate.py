"""The `validate` verb: of our own fits, or of two sets of EBV from another program."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simlib.commands.own_data.external import external_evaluation
from simlib.commands.own_data.load import Inputs, announce, load, load_pedigree
from simlib.commands.own_data.options import Options
from simlib.commands.own_data.results import CHECKPOINT, ValidationResult, output_folder
from simlib.commands.own_data.split import split_records
from simlib.errors import InputError
from simlib.io.log import Log
from simlib.io.tables.sheets import Source
from simlib.models.fitted import Fit
from simlib.models.spec import INDEX
from simlib.report.validation import validation_page
from simlib.report.verdict import verdict
from simlib.validation.evaluation import Evaluation, Split, Validation, evaluate_models
from simlib.validation.given_variances import Objection, freely_estimated, objections
from simlib.validation.held_out import held_out_checks
from simlib.validation.lr import lr_statistics

FilePath = str | os.PathLike[str]
_TABLES_OF_FITS = ("variances", "predictive", "calibration")


def validate(
    records: Source | None = None,
    *,
    out: FilePath | None = None,
    split_by: str | int | None = None,
    from_: object = None,
    focal: Source | Sequence[str] | None = None,
    partial: Source | None = None,
    whole: Source | None = None,
    renadd: FilePath | Sequence[FilePath] = (),
    **options: Any,
) -> ValidationResult:
    """Compare EBV from partial and whole data by the LR method, for each trait.

    Records with `split_by` at `from_` or later are held out, and so are those of the `focal` animals. With
    a pedigree and genotypes, the pedigree model and the genomic model are both validated. With `partial`
    and `whole`, nothing is fitted: these are another program's EBV, and `renadd` names BLUPF90's animals.
    """
    chosen = Options.of(options)
    keys = [Path(path) for path in ([renadd] if isinstance(renadd, str | os.PathLike) else renadd)]
    if (split_by is None) != (from_ is None) or (split_by is None and focal is None):
        raise InputError(
            "say which records to hold out: --split-by COLUMN with --from VALUE, or --focal FILE"
        )
    if (partial is None) != (whole is None) or (keys and partial is None) or len(keys) > 2:
        raise InputError(
            "another program's EBV need both --partial and --whole, and at most one --renadd for each"
        )
    if records is None and (partial is None or split_by is not None):
        raise InputError(
            "give the file of records; only --partial, --whole and --focal together can do without"
        )
    sources = (records, chosen.pedigree, chosen.genotypes, focal, partial, whole)
    fitted, sampled = partial is None, partial is None and chosen.method != "ep"
    optional = [*(_TABLES_OF_FITS if fitted else ()), *(["diagnostics"] if sampled else [])]
    names = ValidationResult.file_names(optional)
    folder = None if out is None else output_folder(out, "validate", names, sources, sampled)

    if records is None:
        log, summary, born, animals = Log(), None, None, None
        pedigree, words = load_pedigree(chosen, log), "The focal animals are those listed."
        announce(log)
    else:
        column = None if split_by is None else str(split_by)
        inputs = load(records, chosen, column, "without SDs" if fitted else None)
        split, born, words = split_records(inputs, from_, focal)
        log, summary, pedigree, animals = inputs.log, inputs.summary, inputs.dataset.pedigree, split.focal
    log.notes.append(words)
    validations: list[Validation] = []
    tables: dict[str, Any] = {}
    doubts: list[Objection] = []
    if partial is not None and whole is not None:
        external = external_evaluation((partial, whole), keys, focal, animals, pedigree, chosen, log)
        by_trait, without_variance = {chosen.traits[0].name if chosen.trait else "": [external]}, set()
    else:
        validations = evaluate_models(
            inputs.dataset, inputs.model, split, folder.path / CHECKPOINT if folder else None
        )
        by_trait, tables = _by_trait(validations), _tables_of_fits(inputs, split, validations)
        log.notes.append(_leak_note(validations[0].whole))
        free = freely_estimated(inputs.dataset, validations[0].whole)
        doubts, without_variance = (
            objections(validations[0].whole, free),
            _without_variance(free or validations[0].whole, by_trait),
        )

    statistics = _stacked({trait: lr_statistics(own).drop(columns="true") for trait, own in by_trait.items()})
    first = next(iter(by_trait.values()))[0]
    if len(first.focal) == len(first.ids):
        log.warnings.append("All animals are focal, so there is no common base and no bias can be given.")
        announce(log, -1)
    result = ValidationResult(
        validation=statistics,
        focal=_stacked({trait: pd.concat(map(_focal_table, own)) for trait, own in by_trait.items()}),
        verdict=verdict(statistics, tables.get("predictive"), doubts, without_variance),
        checks=log.findings,
        notes=[*log.notes, *_notes_of_fits(validations)],
        **tables,
    )
    if folder:
        traces = {f"{v.name} {name}": trace for v in validations for name, trace in v.whole.traces.items()}
        context: dict[str, Any] = {
            "born": born,
            "pedigree": pedigree,
            "traces": traces,
            "summary": summary,
            "log": log,
        }
        result.write(
            folder, validation_page(result.tables, result.verdict, result.notes, words, by_trait, **context)
        )
    return result


def _by_trait(validations: list[Validation]) -> dict[str, list[Evaluation]]:
    """Each trait's evaluations, and the index's, with the pedigree model's first."""
    model = validations[0].whole.model
    names = [*model.trait_names, *([INDEX] if model.index else [])]
    return {name: [validation.evaluations[k] for validation in validations] for k, name in enumerate(names)}


def _without_variance(free: Fit, by_trait: dict[str, list[Evaluation]]) -> set[str]:
    """The traits whose genetic variance may be 0, in every model that estimated it."""
    found = set()
    for (trait, evaluations), variance in zip(by_trait.items(), free.genetic_variances, strict=True):
        lower = np.array([variance.lower, *(evaluation.variance_limits[0] for evaluation in evaluations)])
        if (lower == 0).any() and not (lower > 0).any():
            found.add(trait)
    return found


def _leak_note(whole: Fit) -> str:
    if whole.variances["lower"].isna().all():
        return "The variances were given, so no held-out record has touched the partial EBV."
    return (
        "Variances were estimated from the whole data and then held for the partial fit, as in "
        "Bermann et al. (2021). Through them alone, the held-out records touch the partial EBV; "
        "--variance shuts that path."
    )


def _tables_of_fits(
    inputs: Inputs, split: Split, validations: list[Validation]
) -> dict[str, pd.DataFrame | None]:
    records, (pedigree_model, *_) = inputs.dataset.records, validations
    predictive, calibration = {}, {}
    for a, trait in enumerate(inputs.model.trait_names):
        if records[trait][split.held_out].notna().any():
            checks = {
                v.name: held_out_checks(records, split.held_out, a, v, pedigree_model) for v in validations
            }
            predictive[trait], calibration[trait] = (
                _named({n: own[k] for n, own in checks.items()}, "model") for k in range(2)
            )
    sampled = {
        v.name: _named({"partial": v.partial.diagnostics, "whole": v.whole.diagnostics}, "data")
        for v in validations
        if v.whole.diagnostics is not None
    }
    return {
        "variances": _named({v.name: v.whole.variances for v in validations}, "model"),
        "predictive": _stacked(predictive),
        "calibration": _stacked(calibration),
        "diagnostics": _named(sampled, "model") if sampled else None,
    }


def _named(tables: Mapping[str, pd.DataFrame | None], column: str) -> pd.DataFrame:
    """One table, with their names in its first column."""
    return pd.concat(tables, names=[column]).reset_index(column).reset_index(drop=True)


def _stacked(by_trait: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table.assign(trait=trait) for trait, table in by_trait.items()], ignore_index=True)


def _notes_of_fits(validations: list[Validation]) -> list[str]:
    """Each note once, marked with its models unless all have it."""
    owners: dict[str, list[str]] = {}
    for validation in validations:
        for note in validation.whole.notes:
            owners.setdefault(note, []).append(validation.name)
    return [
        note if len(names) == len(validations) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    ]


def _focal_table(evaluation: Evaluation) -> pd.DataFrame:
    rows = evaluation.focal
    columns = {"partial": evaluation.partial[rows], "whole": evaluation.whole[rows]}
    return pd.DataFrame({"id": evaluation.ids[rows], "model": evaluation.name} | columns)
