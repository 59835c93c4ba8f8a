"""The Python verbs for users' own data: `check`, `fit` and `validate`.

Each takes the fields of `Options` as keywords, named as on the command line. A file may be a path or a data
frame, a list may be a single name, and NAME=VALUE pairs may be a mapping: ``variance={"genetic": 0.2}``.
"""

import os
from typing import Any

import pandas as pd

from simlib.commands.own_data.load import load
from simlib.commands.own_data.options import Options
from simlib.commands.own_data.results import CHECKPOINT, CheckResult, FitResult, output_folder
from simlib.commands.own_data.validate import validate
from simlib.io.blupf90 import BLUPF90_FILES
from simlib.io.export import write_dataset
from simlib.io.folder import OutputFolder
from simlib.io.tables.sheets import Source
from simlib.report.fit import check_page, fit_page

__all__ = ["check", "fit", "validate"]

Place = str | os.PathLike[str] | None


def check(records: Source, *, out: Place = None, export: Place = None, **options: Any) -> CheckResult:
    """Read and check the files as `fit` and `validate` do, and fit nothing.

    `out` is a folder for the findings. `export` is a folder for the checked data as BLUPF90 files.
    """
    chosen = Options.of(options)
    sources = (records, chosen.pedigree, chosen.genotypes)
    folder = None if out is None else OutputFolder(out, "check", CheckResult.file_names(), sources)
    exported = None if export is None else OutputFolder(export, "check --export", BLUPF90_FILES, sources)
    inputs = load(records, chosen)
    result = CheckResult(
        inputs=inputs.summary, dataset=inputs.dataset, checks=inputs.log.findings, notes=inputs.log.notes
    )
    if exported:
        with exported.replacing() as stage:
            write_dataset(inputs.dataset, stage, "blupf90", inputs.model)
    if folder:
        result.write(folder, check_page(inputs.summary, inputs.log))
    return result


def fit(records: Source, *, out: Place = None, **options: Any) -> FitResult:
    """Estimate breeding values, effects and any variances not given; with `out`, write them and a report."""
    chosen = Options.of(options)
    sources = (records, chosen.pedigree, chosen.genotypes)
    optional = {"ep": [], "mcmc": ["diagnostics"], "bayesa": ["diagnostics", "marker_effects"]}[chosen.method]
    names = FitResult.file_names(optional)
    folder = None if out is None else output_folder(out, "fit", names, sources, chosen.method != "ep")
    inputs = load(records, chosen, fit="with SDs")

    from simlib.models.engine import fit_dataset

    checkpoint = folder.path / f"{CHECKPOINT}.npz" if folder else None
    fitted = fit_dataset(
        inputs.dataset, inputs.model, exact_sd=not chosen.approximate_sd, checkpoint=checkpoint
    )
    result = FitResult(
        breeding_values=fitted.breeding_values,
        variances=fitted.variances,
        effects=fitted.effects,
        fit=pd.DataFrame(fitted.statistics.items(), columns=["statistic", "value"]),
        diagnostics=fitted.diagnostics,
        marker_effects=fitted.markers,
        checks=inputs.log.findings,
        notes=[*inputs.log.notes, *fitted.notes],
    )
    if folder:
        result.write(folder, fit_page(fitted, inputs.dataset, inputs.model, inputs.summary, inputs.log))
    return result
