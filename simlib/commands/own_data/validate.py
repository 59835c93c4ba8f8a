"""The `validate` verb: of our own fits, or of two sets of EBV from another program."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from simlib.commands.own_data.external import external_evaluation
from simlib.commands.own_data.folder import Folder
from simlib.commands.own_data.load import Inputs, announce, load, load_pedigree
from simlib.commands.own_data.options import Options
from simlib.commands.own_data.results import ValidationResult
from simlib.commands.own_data.split import split_records
from simlib.errors import InputError
from simlib.io.log import Log
from simlib.io.tables.sheets import Source
from simlib.models.fitted import Fit
from simlib.report.validation import validation_page
from simlib.report.verdict import verdict
from simlib.validation.evaluation import Evaluation, Split, evaluate_models
from simlib.validation.held_out import held_out_checks
from simlib.validation.lr import lr_statistics

FilePath = str | os.PathLike[str]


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
    """Compare EBV from partial and whole data by the LR method, for the first trait.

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
    folder = None if out is None else Folder(out, ValidationResult.file_names(), sources)

    fits: list[tuple[Fit, Fit]] = []
    tables: dict[str, Any] = {}
    if records is None:
        log, summary, born, animals = Log(), None, None, None
        pedigree, words = load_pedigree(chosen, log), "The focal animals are those listed."
        announce(log)
    else:
        column = None if split_by is None else str(split_by)
        inputs = load(records, chosen, column, "without SDs" if partial is None else None)
        split, born, words = split_records(inputs, from_, focal)
        log, summary, pedigree, animals = inputs.log, inputs.summary, inputs.dataset.pedigree, split.focal
    log.notes.append(words)
    if partial is not None and whole is not None:
        evaluations = [external_evaluation((partial, whole), keys, focal, animals, pedigree, chosen, log)]
    else:
        evaluations, fits = _own(inputs, split, folder)
        tables = _tables_of_fits(inputs, split, evaluations, fits)

    statistics = lr_statistics(evaluations, None).drop(columns="true")
    if len(evaluations[0].focal) == len(evaluations[0].ids):
        log.warnings.append("All animals are focal, so there is no common base and no bias can be given.")
        announce(log, -1)
    result = ValidationResult(
        validation=statistics,
        focal=pd.concat(map(_focal_table, evaluations), ignore_index=True),
        verdict=verdict(statistics),
        checks=log.findings,
        notes=[*log.notes, *_notes_of_fits(evaluations, fits)],
        **tables,
    )
    if folder:
        traces = {
            f"{e.name} {name}": t
            for e, (_, f) in zip(evaluations, fits, strict=False)
            for name, t in f.traces.items()
        }
        context: dict[str, Any] = {
            "born": born,
            "pedigree": pedigree,
            "traces": traces,
            "summary": summary,
            "log": log,
        }
        html = validation_page(result.tables, result.verdict, result.notes, words, evaluations, **context)
        folder.write(result.tables, html)
    return result


def _own(
    inputs: Inputs, split: Split, folder: Folder | None
) -> tuple[list[Evaluation], list[tuple[Fit, Fit]]]:
    dataset, model = inputs.dataset, inputs.model
    results = evaluate_models(dataset, model, split, folder.path / "checkpoint" if folder else None)
    evaluations, fits = [result[0] for result in results], [result[1:] for result in results]
    free = [name for name in ("genetic", *model.random) if name not in model.variances]
    if free or ("residual" not in model.variances and any(trait.kind == "linear" for trait in model.traits)):
        inputs.log.notes.append(
            "Variances were estimated from the whole data and then held for the partial fit, as in "
            "Bermann et al. (2021). Through them alone, the held-out records touch the partial EBV; "
            "--variance shuts that path."
        )
    else:
        inputs.log.notes.append(
            "The variances were given, so no held-out record has touched the partial EBV."
        )
    return evaluations, fits


def _tables_of_fits(
    inputs: Inputs, split: Split, evaluations: list[Evaluation], fits: list[tuple[Fit, Fit]]
) -> dict[str, pd.DataFrame | None]:
    parts: dict[str, dict[str, pd.DataFrame]] = {
        "variances": {},
        "predictive": {},
        "calibration": {},
        "diagnostics": {},
    }
    for evaluation, (partial, whole) in zip(evaluations, fits, strict=True):
        name = evaluation.name
        checks = held_out_checks(
            inputs.dataset.records, inputs.model, split.held_out, evaluation, partial, whole
        )
        parts["variances"][name] = whole.variances
        parts["predictive"][name], parts["calibration"][name] = checks
        sampled = {"partial": partial.diagnostics, "whole": whole.diagnostics}
        if (
            both := _stacked({k: table for k, table in sampled.items() if table is not None}, "data")
        ) is not None:
            parts["diagnostics"][name] = both
    return {name: _stacked(tables, "model") for name, tables in parts.items()}


def _stacked(tables: dict[str, pd.DataFrame], column: str) -> pd.DataFrame | None:
    return pd.concat(tables, names=[column]).reset_index(column).reset_index(drop=True) if tables else None


def _notes_of_fits(evaluations: list[Evaluation], fits: list[tuple[Fit, Fit]]) -> list[str]:
    """Each note once, marked with its models unless all have it."""
    owners: dict[str, list[str]] = {}
    for evaluation, (_, whole) in zip(evaluations, fits, strict=False):
        for note in whole.notes:
            owners.setdefault(note, []).append(evaluation.name)
    return [
        note if len(names) == len(fits) else f"{', '.join(names)}: {note}" for note, names in owners.items()
    ]


def _focal_table(evaluation: Evaluation) -> pd.DataFrame:
    rows = evaluation.focal
    columns = {"partial": evaluation.partial[rows], "whole": evaluation.whole[rows]}
    return pd.DataFrame({"id": evaluation.ids[rows], "model": evaluation.name} | columns)
