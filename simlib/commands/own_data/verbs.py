"""The Python verbs for users' own data: `check`, `fit`, `predict` and `validate`.

Their keywords are named as on the command line. A file may be a path or a data frame, a list may be a single
name, and NAME=VALUE pairs may be a mapping: ``variance={"genetic": 0.2}``.
"""

import pandas as pd

from simlib.commands.own_data.export import export
from simlib.commands.own_data.load import load
from simlib.commands.own_data.parameter_file import confirm, expanded
from simlib.commands.own_data.predict import predict
from simlib.commands.own_data.provenance import saved_model
from simlib.commands.own_data.results import CHECKPOINT, CheckResult, FitResult
from simlib.commands.own_data.validate import validate
from simlib.commands.own_data.verb_options import CheckOptions, FitOptions
from simlib.io.animal_columns import animal_columns
from simlib.io.blupf90.export import BLUPF90_FILES
from simlib.io.folder import OutputFolder
from simlib.models.windows import marker_table, window_table
from simlib.options.keywords import verb
from simlib.report.fit import CheckReport, FitReport
from simlib.report.selection_list import selection_list

__all__ = ["check", "fit", "predict", "validate"]


@verb(CheckOptions)
def check(options: CheckOptions) -> CheckResult:
    """Read and check the files as `fit` and `validate` do, and fit nothing.

    Examples
    --------
    >>> import simlib
    >>> flock = simlib.simulate("demo", settings={"breeding.dams": 100, "genome.snps": 500})
    >>> checked = simlib.check(flock.records, pedigree=flock.pedigree, id="id", trait="y:binary")
    >>> checked.inputs["input"].tolist()
    ['records', 'binary trait y', 'pedigree']
    """
    given = options.records
    options, parameter_file = expanded(options)
    sources = (given, options.records, *options.sources)
    folder = CheckResult.folder(options.out, sources)
    exported = (
        None
        if options.export is None
        else OutputFolder(options.export, "check --export", BLUPF90_FILES, sources)
    )
    inputs = load(options.records, options, fit="for export" if exported else None)
    confirm(parameter_file, options, inputs)
    if exported:
        with exported.replacing() as stage:
            export(inputs, stage)
    result = CheckResult(
        inputs=inputs.summary,
        dataset=inputs.dataset,
        checks=inputs.log.findings,
        notes=inputs.log.notes,
        report=CheckReport(inputs.summary, inputs.log),
        sources=sources,
    )
    return result.written(folder)


@verb(FitOptions)
def fit(options: FitOptions) -> FitResult:
    """Estimate breeding values, effects, SNP effects and any variances that are not given.

    Examples
    --------
    >>> import simlib
    >>> flock = simlib.simulate("demo", settings={"breeding.dams": 100, "genome.snps": 500})
    >>> result = simlib.fit(
    ...     flock.records, pedigree=flock.pedigree, id="id", trait="y:binary", fixed="generation"
    ... )
    >>> result.variances["component"].tolist()
    ['genetic', 'residual', 'heritability']
    >>> best = result.breeding_values.nlargest(10, "ebv")
    """
    given = options.records
    options, parameter_file = expanded(options)
    sources, is_sampled = (given, options.records, *options.sources), options.method != "ep"
    optional = ["marker_effects", "windows"] if options.genotypes is not None else []
    folder = FitResult.folder(options.out, sources, [*optional, "diagnostics"] if is_sampled else optional)
    inputs = load(options.records, options, fit="with SDs")
    confirm(parameter_file, options, inputs)
    dataset, log = inputs.dataset, inputs.log
    columns = animal_columns(
        options.records,
        options.pedigree,
        options.pedigree_columns,
        inputs.model,
        options.show,
        dataset.records,
    )

    from simlib.models.engine import fit_dataset

    checkpoint = folder.path / f"{CHECKPOINT}.npz" if folder else None
    fitted = fit_dataset(dataset, inputs.model, exact_sd=not options.approximate_sd, checkpoint=checkpoint)
    model, markers, windows = saved_model(fitted, options), None, None
    if fitted.markers and dataset.genotypes:
        markers = marker_table(fitted.markers, model.merits, fitted.marker_errors)
        windows = window_table(fitted.markers, model.merits, dataset.genotypes)
    animals = selection_list(fitted, model.pedigree, dataset, columns)
    result = FitResult(
        breeding_values=fitted.breeding_values,
        variances=fitted.variances,
        effects=fitted.effects,
        fit=pd.DataFrame(fitted.statistics.items(), columns=["statistic", "value"]),
        diagnostics=fitted.diagnostics,
        marker_effects=markers,
        windows=windows,
        model=model,
        checks=log.findings,
        notes=[*log.notes, *fitted.notes],
        report=FitReport(fitted, dataset.categories, animals, windows, inputs.summary, log),
        sources=sources,
    )
    return result.written(folder)
