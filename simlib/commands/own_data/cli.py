"""The command line of `fit`, `validate` and `check`."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from simlib.commands.own_data.options import Options

Shared = Annotated[Options | None, Parameter(name="*", negative_iterable="", negative_none="")]
Paths = Annotated[tuple[Path, ...], Parameter(negative="")]


def fit(records: Path, /, *, out: Path, options: Shared = None) -> None:
    """Estimate breeding values and variances from your own files.

    Parameters
    ----------
    records
        A table with one row for each record.
    out
        The folder for the tables and the report.
    """
    from simlib.commands.own_data import verbs as data
    from simlib.report.fit import fit_in_words

    result = _run(data.fit, records, options, out=out)
    variances = result.variances[["trait", "component", "estimate", "se", "lower", "upper", "scale"]]
    _show(result, variances, out, fit_in_words(dict(result.fit.itertuples(index=False))))


def validate(
    records: Path | None = None,
    /,
    *,
    out: Path,
    split_by: str | None = None,
    from_: Annotated[str | None, Parameter(name="--from")] = None,
    focal: Path | None = None,
    partial: Path | None = None,
    whole: Path | None = None,
    renadd: Paths = (),
    options: Shared = None,
) -> None:
    """Validate an evaluation by the LR method.

    Parameters
    ----------
    records
        A table with one row for each record. Not needed with --partial, --whole and --focal.
    out
        The folder for the tables and the report.
    split_by
        The records' column of generations, years or dates.
    from_
        The first generation, year or date to hold out.
    focal
        A list of the animals to judge. Their records are held out.
    partial
        Another program's EBV from the partial data: a table, or BLUPF90's solutions.
    whole
        Its EBV from the whole data.
    renadd
        RENUMF90's renaddNN.ped, if it is not beside the solutions. For two runs give both, partial first.
    """
    from simlib.commands.own_data import verbs as data

    own = {"split_by": split_by, "from_": from_, "focal": focal, "partial": partial, "whole": whole}
    result = _run(data.validate, records, options, out=out, renadd=renadd, **own)
    import pandas as pd

    tables = [result.validation]
    if result.predictive is not None:
        tables.append(result.predictive[result.predictive["statistic"].str.startswith("predictivity")])
    table = pd.concat(tables)[["trait", "model", "statistic", "estimate", "lower", "upper"]]
    _show(
        result, table if table["trait"].nunique() > 1 else table.drop(columns="trait"), out, *result.verdict
    )


def check(
    records: Path, /, *, out: Path | None = None, export: Path | None = None, options: Shared = None
) -> None:
    """Check the input files, and fit nothing.

    Parameters
    ----------
    records
        A table with one row for each record.
    out
        A folder for the list of findings and a report.
    export
        A folder for the checked data as BLUPF90 files, with a RENUMF90 parameter file.
    """
    from simlib.commands.own_data import verbs as data

    result = _run(data.check, records, options, out=out, export=export)
    lines = [f"{name}: {text}" for name, text in result.inputs.itertuples(index=False)]
    ending = f"BLUPF90 files are in {export}." if export else "The files passed the checks."
    _show(result, None, out, "\n".join(lines), ending)


def _run(verb: Callable[..., Any], records: Path | None, options: Options | None, **own: Any) -> Any:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        return verb(records, **own, **vars(options or Options()))


def _show(result: Any, table: Any, out: Path | None, *ending: str) -> None:
    from simlib.io.log import count_findings

    counts = count_findings(result.checks).itertuples(index=False)
    found = [
        f"{count:,} {kind} {action}: {reason} ({first}{', ...' if count > 3 else ''})"
        for kind, action, reason, count, first in counts
    ]
    limits = {"lower": "95% lower", "upper": "95% upper"}
    numbers = (
        ""
        if table is None
        else table.rename(columns=limits).to_string(index=False, na_rep="", float_format="{:.4g}".format)
    )
    report = f"Report: {out / 'report.html'}" if out else ""
    print("\n\n".join(filter(None, ["\n".join([*found, *result.notes]), numbers, *ending, report])))
