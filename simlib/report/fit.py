"""The reports of `fit` and `check`."""

from typing import Any

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.io.log import Log, count_findings
from simlib.models.fitted import Fit
from simlib.models.spec import Model
from simlib.models.terms import DIRECT
from simlib.report.page import render
from simlib.report.trend import generations, trend_means

SHOWN = 10


def checks_context(summary: pd.DataFrame | None, log: Log) -> dict[str, Any]:
    """What the template checks.html shows."""
    findings = log.findings
    animals = findings[(findings["kind"] == "animal") & (findings["detail"] != "")].drop(columns="kind")
    return {
        "inputs": summary,
        "warnings": log.warnings,
        "findings": count_findings(findings),
        "animals": animals,
    }


def traces_figure(traces: dict[str, np.ndarray]) -> Any:
    """The chains, if there are any."""
    if not traces:
        return None
    from simlib.report.traces import trace_figure

    return trace_figure(dict(list(traces.items())[:16]))


def check_page(summary: pd.DataFrame, log: Log) -> str:
    """The inputs as read, and what was dropped."""
    return render("check.html", title="Input checks", notes=log.notes, **checks_context(summary, log))


def fit_page(fit: Fit, dataset: Dataset, model: Model, summary: pd.DataFrame, log: Log) -> str:
    """Variances, breeding values, effects, chains and checks."""
    by_trait = {
        (trait, effect): rows.dropna(axis=1, how="all").drop(columns=["trait", "effect"])
        for (trait, effect), rows in fit.breeding_values.groupby(["trait", "effect"], sort=False)
    }
    times = None if dataset.pedigree is None else generations(dataset.pedigree)
    traits = [
        {
            "name": trait if effect == DIRECT else f"{trait}, {effect}",
            "figure": _breeding_values(rows, times),
            "highest": rows.nlargest(SHOWN, "ebv"),
            "lowest": rows.nsmallest(SHOWN, "ebv") if len(rows) > SHOWN else None,
            "categories": dataset.categories.get(str(trait)),
        }
        for (trait, effect), rows in by_trait.items()
    ]
    largest = (
        None if fit.markers is None else fit.markers.loc[fit.markers["effect"].abs().nlargest(SHOWN).index]
    )
    return render(
        "fit.html",
        title=f"Breeding values for {' and '.join(model.trait_names)}",
        equations=[_equation(model, a) for a in range(len(model.traits))],
        statistics=fit_in_words(fit.statistics),
        model=model,
        fit=fit,
        traits=traits,
        markers=largest,
        traces=traces_figure(fit.traces),
        notes=[*log.notes, *fit.notes],
        **checks_context(summary, log),
    )


def fit_in_words(statistics: dict[str, Any]) -> str:
    """The likelihood and the route, in a sentence or two."""
    words = f"Solved by: {statistics['route']}."
    if "log_likelihood" not in statistics:
        return words
    kind = statistics["likelihood"] + (
        ", estimated by probes" if statistics["likelihood_is_estimated"] == "yes" else ""
    )
    return f"Log likelihood ({kind}) {statistics['log_likelihood']:.3f}, AIC {statistics['aic']:.2f}. {words}"


def _equation(model: Model, trait: int) -> str:
    kinds = {
        "fixed": "",
        "covariate": " (covariate)",
        "random": " (random)",
        "maternal": " (maternal genetic)",
    }
    own = [(role, name) for role, name in model.effects if trait in model.traits_of(role, name)]
    terms = [
        *([] if any(role == "fixed" for role, _ in own) else ["mean"]),
        *(name + kinds[role] for role, name in own),
    ]
    regression = f", regressed on {model.regression.column}" if model.regression else ""
    terms += [f"{model.id} ({'sire' if model.sire_model else 'animal'}, genetic{regression})", "residual"]
    return f"{model.traits[trait].name} ({model.traits[trait].kind}) = {' + '.join(terms)}"


def _breeding_values(rows: pd.DataFrame, times: pd.Series | None) -> Any:
    from simlib.report.figures import COLOURS, draw_trend, panels

    means = None if times is None else trend_means(rows.set_index("id")[["ebv"]], times)
    figure, axes = panels(1 if means is None else 2, height=2.9)
    ebv = rows["ebv"].to_numpy()
    axes[0].stairs(*np.histogram(ebv, int(np.clip(np.sqrt(len(ebv)), 5, 50))), fill=True, color=COLOURS[0])
    axes[0].set(xlabel="EBV", ylabel="Animals")
    if means is not None:
        draw_trend(axes[1], means)
    return figure
