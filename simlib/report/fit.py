"""The reports of `fit` and `check`."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from simlib.io.log import Log, count_findings
from simlib.models.fitted import Fit
from simlib.models.spec import in_words
from simlib.models.terms import DIRECT
from simlib.report.model_in_words import listed, model_in_words
from simlib.report.page import render
from simlib.report.selection_list import SelectionList

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LARGEST_WINDOWS, _MOST_TRACES = 10, 16
INTERVAL_HEADINGS = {"lower": "95% lower", "upper": "95% upper"}
HEADINGS = {"se": "standard error"} | INTERVAL_HEADINGS


def checks_context(summary: pd.DataFrame | None, log: Log) -> dict[str, Any]:
    """What the template checks.html shows."""
    findings = log.findings
    animals = findings[(findings["kind"] == "animal") & (findings["detail"] != "")].drop(columns="kind")
    return {
        "inputs": summary,
        "warnings": log.warnings,
        "findings": count_findings(findings),
        "at_fault": animals,
    }


def traces_figure(traces: dict[str, np.ndarray]) -> dict[str, "Figure"]:
    """The chains, if there are any."""
    if not traces:
        return {}
    from simlib.report.traces import trace_figure

    return {"chains": trace_figure(dict(list(traces.items())[:_MOST_TRACES]))}


def fit_in_words(statistics: dict[str, Any]) -> str:
    """The likelihood and the route, in a sentence or two."""
    words = f"Solved by: {statistics['route']}."
    if "log_likelihood" not in statistics:
        return words
    kind = statistics["likelihood"] + (
        ", estimated by probes" if statistics["likelihood_is_estimated"] == "yes" else ""
    )
    return f"Log likelihood ({kind}) {statistics['log_likelihood']:.3f}, AIC {statistics['aic']:.2f}. {words}"


@dataclass(frozen=True, eq=False)
class CheckReport:
    """The inputs as read, and what was dropped."""

    summary: pd.DataFrame
    log: Log

    def figures(self) -> dict[str, "Figure"]:
        return {}

    def page(self, images: dict[str, bytes]) -> str:
        context = checks_context(self.summary, self.log)
        return render("check.html", title="Input checks", notes=self.log.notes, **context)


@dataclass(frozen=True, eq=False)
class FitReport:
    """The model in words, the selection list, variances, SNP, effects, chains and checks."""

    fit: Fit
    categories: dict[str, tuple[str, ...]]
    animals: SelectionList
    windows: pd.DataFrame | None
    summary: pd.DataFrame
    log: Log

    def figures(self) -> dict[str, "Figure"]:
        from simlib.report.figures import breeding_values, manhattan

        drawn, merits = {}, self.fit.breeding_values.groupby(["trait", "effect"], sort=False)
        for k, (_, rows) in enumerate(merits, 1):
            drawn[f"breeding_values_{k}"] = breeding_values(rows["ebv"].to_numpy(), self.animals.generations)
        windows = () if self.windows is None else self.windows.groupby(["trait", "part"], sort=False)
        drawn |= {f"manhattan_{k}": manhattan(rows) for k, (_, rows) in enumerate(windows, 1)}
        return drawn | traces_figure(self.fit.traces)

    def page(self, images: dict[str, bytes]) -> str:
        fit, animals, windows = self.fit, self.animals, self.windows
        script = (Path(__file__).with_name("templates") / "selection_list.js").read_text(encoding="utf-8")
        if windows is not None:
            windows = windows.nlargest(_LARGEST_WINDOWS, "share").assign(
                share=lambda table: 100 * table["share"]
            )
            windows = (
                windows.replace("", None).dropna(axis=1, how="all").rename(columns={"share": "% of variance"})
            )
        related = fit.predictor.pedigree.relates_animals
        used = {"pedigree": related, "genotypes": animals.genotyped}
        sources = listed([name for name in used if used[name]] or ["records"])
        return render(
            "fit.html",
            title=f"Breeding values for {listed(fit.model.trait_names)}, from {sources}",
            words=model_in_words(fit, animals.genotyped),
            categories=self.categories,
            animals=animals.as_json(),
            unlisted=len(animals.generations) - len(fit.predictor.pedigree.gamma) - len(animals.table),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            variances=fit.variances[["trait", "component", "estimate", *HEADINGS, "status"]].rename(
                columns=HEADINGS
            ),
            statistics=fit_in_words(fit.statistics),
            merits=[in_words(trait) + ("" if part == DIRECT else f", {part}") for trait, part in fit.merits],
            images=images,
            windows=windows,
            fit=fit,
            notes=[*self.log.notes, *fit.notes],
            **checks_context(self.summary, self.log),
        )
