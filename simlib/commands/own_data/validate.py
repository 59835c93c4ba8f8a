"""The `validate` verb: of our own fits, or of two sets of EBV from another program."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from simlib.commands.own_data.external import external_evaluation
from simlib.commands.own_data.load import Inputs, announce, load
from simlib.commands.own_data.parameter_file import confirm, expanded
from simlib.commands.own_data.relatives import load_pedigree
from simlib.commands.own_data.results import CHECKPOINT, ValidationResult
from simlib.commands.own_data.split import same_split, split_records
from simlib.commands.own_data.verb_options import ValidateOptions
from simlib.commands.own_data.versus import second_options
from simlib.errors import InputError
from simlib.io.log import Log
from simlib.options.keywords import verb
from simlib.report.validation import ValidationReport, trends_of
from simlib.report.verdict import comparison_verdict, verdict
from simlib.validation import tables
from simlib.validation.evaluation import Evaluation, Split, Validation, evaluate_models
from simlib.validation.given_variances import freely_estimated, objections
from simlib.validation.tables import Run

VERSUS = " #2"  # ends the names of the second model


class Judged(NamedTuple):
    """All that one model, or another program's EBV, adds to the result."""

    by_trait: dict[str, list[Evaluation]]
    tables: dict[str, pd.DataFrame]
    verdict: list[str]


@verb(ValidateOptions)
def validate(options: ValidateOptions) -> ValidationResult:
    """Compare EBV from partial and whole data by the LR method, and against the held-out records.

    With a pedigree and genotypes, the pedigree model and the genomic model are both validated. With
    `partial` and `whole`, nothing is fitted.

    Examples
    --------
    >>> import simlib
    >>> flock = simlib.simulate("demo", settings={"breeding.dams": 200, "genome.snps": 500})
    >>> model = {"pedigree": flock.pedigree, "id": "id", "trait": "y:binary", "fixed": "generation"}
    >>> result = simlib.validate(flock.records, **model, folds=3, versus={"fixed": ()})
    >>> result.comparison["statistic"].tolist()
    ['predictivity', 'auc', 'log_score']
    """
    _refuse_mixed_modes(options)
    given = options.records
    options, parameter_file = expanded(options)
    second = None if options.versus is None else second_options(options)
    is_fitted, chosen = options.partial is None, [options, *filter(None, [second])]
    optional = ["variances", "predictive", "calibration"] if is_fitted else []
    optional += ["diagnostics"] if is_fitted and any(each.method != "ep" for each in chosen) else []
    sources = (given, options.records, options.focal, options.partial, options.whole)
    sources += tuple(source for each in chosen for source in each.sources)  # type: ignore[assignment]
    folder = ValidationResult.folder(options.out, sources, [*optional, "comparison"] if second else optional)

    if options.records is None:
        log, summary, born, animals = Log(), None, None, None
        file = load_pedigree(options, str(options.id or "id"), log)
        words = "The focal animals are those listed."
        pedigree = file.pedigree if file else None
        announce(log)
    else:
        inputs = _load(options, is_fitted)
        confirm(parameter_file, options, inputs)
        split, born, words = split_records(inputs, options)
        log, summary, pedigree, animals = inputs.log, inputs.summary, inputs.dataset.pedigree, split.focal
    log.notes.append(words)
    runs: list[Run] = []
    if options.partial is not None and options.whole is not None:
        external = external_evaluation((options.partial, options.whole), animals, pedigree, options, log)
        by_trait = {options.traits[0].name if options.trait else "": [external]}
        found = tables.of_evaluations(by_trait)
        judged = [Judged(by_trait, found, verdict(found["validation"]))]
    else:
        models = [(inputs, split, "")]
        if second:
            other = _second_inputs(inputs, second)
            own = same_split(inputs, split, other) if options.folds else split_records(other, second)[0]
            models.append((other, own._replace(focal=split.focal), VERSUS))
        runs = [_run(*model, folder.path if folder else None) for model in models]
        judged = [_judged(run, own) for run, (own, _, _) in zip(runs, models, strict=True)]
        log.notes.append(tables.leak_note(runs[0].validations[0].whole))

    names = dict.fromkeys(name for each in judged for name in each.tables)
    merged: dict[str, Any] = {
        name: pd.concat([each.tables.get(name) for each in judged], ignore_index=True) for name in names
    }
    paragraphs = [p for each in judged for p in each.verdict]
    validations = [v for r in runs for v in r.validations]
    if second:
        merged["comparison"] = tables.comparison(*runs)
        paragraphs = [*comparison_verdict(merged["comparison"]), *paragraphs]
        changes = options.versus if isinstance(options.versus, str) else ", ".join(options.versus or ())
        log.notes.append(f"The second model, marked{VERSUS}, differs in: {changes}.")
    first = next(iter(judged[0].by_trait.values()))[0]
    if len(first.focal) == len(first.ids):
        log.warnings.append("All animals are focal, so there is no common base and no bias can be given.")
        announce(log, -1)
    notes = [*log.notes, *tables.notes_of_fits(validations)]
    traces = {f"{v.name} {name}": trace for v in validations for name, trace in v.whole.traces.items()}
    trends = trends_of(judged[0].by_trait, born)
    report = ValidationReport(merged, paragraphs, words, notes, trends, traces, summary, log)
    result = ValidationResult(
        **merged, verdict=paragraphs, checks=log.findings, notes=notes, report=report, sources=sources
    )
    return result.written(folder)


def _refuse_mixed_modes(options: ValidateOptions) -> None:
    by_time = options.split_by is not None
    by_folds = options.folds is not None
    is_external = options.partial is not None
    if by_time != (options.from_ is not None) or by_folds == (by_time or options.focal is not None):
        raise InputError(
            "say which records to hold out: --split-by COLUMN with --from VALUE, or --focal FILE; "
            "or else --folds K"
        )
    if options.fold_by is not None and not by_folds:
        raise InputError("--fold-by needs --folds")
    if is_external != (options.whole is not None) or len(options.renadd) > (2 if is_external else 0):
        raise InputError(
            "another program's EBV need both --partial and --whole, and at most one --renadd for each"
        )
    if options.effect is not None and not is_external:
        raise InputError("--effect needs --partial and --whole")
    if is_external and (by_folds or options.versus is not None):
        raise InputError("--folds and --versus fit models, so they cannot judge another program's EBV")
    if options.records is None and (not is_external or by_time):
        raise InputError(
            "give the file of records; only --partial, --whole and --focal together can do without"
        )


def _load(options: ValidateOptions, is_fitted: bool = True) -> Inputs:
    assert options.records is not None
    fit = "without SDs" if is_fitted else None
    return load(options.records, options, options.split_by or options.fold_by, fit)  # type: ignore[arg-type]


def _second_inputs(first: Inputs, options: ValidateOptions) -> Inputs:
    inputs = _load(options)
    if not set(inputs.model.trait_names) & set(first.model.trait_names) or inputs.model.id != first.model.id:
        raise InputError("--versus must keep --id and at least one trait, or there is nothing to compare")
    known = set(first.log.rows)
    first.log.rows += [row for row in inputs.log.rows if row not in known]
    first.log.warnings += [text for text in inputs.log.warnings if text not in first.log.warnings]
    return inputs


def _run(inputs: Inputs, split: Split, suffix: str, folder: Path | None) -> Run:
    checkpoint = folder and folder / (f"{CHECKPOINT}-versus" if suffix else CHECKPOINT)
    validations: list[Validation] = [
        each._replace(evaluations=[replace(e, name=e.name + suffix) for e in each.evaluations])
        for each in evaluate_models(inputs.dataset, inputs.model, split, checkpoint)
    ]
    return Run(inputs.dataset.records.set_axis(inputs.lines), split, validations)


def _judged(run: Run, inputs: Inputs) -> Judged:
    by_trait, whole = run.by_trait(), run.validations[0].whole
    found = tables.of_evaluations(by_trait) | tables.of_fits(run)
    free = freely_estimated(inputs.dataset, whole)
    without_variance = tables.without_variance(free or whole, by_trait)
    paragraphs = verdict(found["validation"], found["predictive"], objections(whole, free), without_variance)
    return Judged(by_trait, found, paragraphs)
