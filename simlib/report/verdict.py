"""The LR statistics in plain words."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from simlib.models.spec import in_words
from simlib.validation.given_variances import Objection

MODELS = {
    "TM": "threshold model, pedigree",
    "TMG": "threshold model, with genotypes",
    "BLUP": "linear model, pedigree",
    "ssGBLUP": "linear model, with genotypes",
    "BayesA": "marker model",
    "external": "another program's EBV",
}
_SCORES = {"predictivity": "At ranking animals", "auc": "By AUC", "log_score": "By log score"}
LOOSE = 0.5  # an interval for the dispersion that reaches further than this from 1 settles little
LOOSE_BIAS = 0.25  # the same for the bias, in genetic SD


def verdict(
    statistics: pd.DataFrame,
    predictive: pd.DataFrame | None = None,
    objections: Sequence[Objection] = (),
    without_variance: Collection[str] = (),
) -> list[str]:
    """One paragraph for each trait and model. A claim needs a 95% interval that supports it.

    `objections` are to variances that were given. The traits `without_variance` may have no genetics.
    """
    paragraphs = [_objection(objection) for objection in objections]
    for (trait, model), rows in pd.concat([statistics, predictive]).groupby(["trait", "model"], sort=False):
        table = rows.set_index("statistic")[["estimate", "lower", "upper"]]
        found = {name: row.to_numpy(float) for name, row in table.iterrows() if np.isfinite(row["estimate"])}
        if trait in without_variance or found.get("genetic_variance", [np.nan] * 2)[1] == 0:
            sentences = [
                "The data show no genetic variance, so no accuracy is claimed for these EBV.",
                _predictivity(found),
            ]
        else:
            sentences = [
                _bias(found),
                _dispersion(found),
                _accuracy(found),
                _predictivity(found),
                _gain(found),
            ]
        name = (
            f"{model} ({MODELS.get(str(model).split()[0], 'model')})"
            if statistics["trait"].nunique() == 1
            else f"{trait}, {model}"
        )
        paragraphs.append(f"{name}. " + " ".join(filter(None, sentences)))
    return paragraphs


def comparison_verdict(comparison: pd.DataFrame) -> list[str]:
    """One paragraph for each trait and pair of models, from their paired differences."""
    paragraphs = []
    for (trait, model, rival), rows in comparison.dropna().groupby(["trait", "model", "rival"], sort=False):
        sentences = [f"{model} against {rival}, on the held-out records of {in_words(str(trait))}."]
        for row in rows.itertuples():
            claim = f"{model} is better" if row.lower > 0 else f"{rival} is better"
            claim = claim if row.lower > 0 or row.upper < 0 else "neither is shown to be better"
            difference = _value(np.array([row.estimate, row.lower, row.upper]), "+.2g")
            sentences.append(f"{_SCORES[row.statistic]}, {claim} (difference {difference}).")
        paragraphs.append(" ".join(sentences))
    return paragraphs


def _objection(objection: Objection) -> str:
    trait, component, given, estimate, lower, upper = objection
    return (
        f"A given variance is at odds with the data: {component} of {trait} was held at {given:.3g}, "
        f"but the data say {estimate:.3g} (95% interval {lower:.3g} to {upper:.3g}). The scale of the EBV, "
        "their accuracy and all that follows rest on the given value, and are not to be trusted."
    )


def _value(row: np.ndarray, form: str = ".2f") -> str:
    interval = f"; 95% interval {row[1]:{form}} to {row[2]:{form}}" if np.isfinite(row[1:]).all() else ""
    return f"{row[0]:{form}}{interval}"


def _bias(found: dict[str, np.ndarray]) -> str:
    if (row := found.get("bias")) is None:
        return ""
    scaled = row / np.sqrt(found.get("genetic_variance", [np.nan])[0])
    if np.isnan(row[1]):
        claim = f"The partial EBV lie {'above' if row[0] > 0 else 'below'} the later ones on average"
    elif row[1] > 0 or row[2] < 0:
        claim = f"The EBV are biased {'upward' if row[1] > 0 else 'downward'}"
    elif np.abs(scaled).max() > LOOSE_BIAS:
        claim = "The EBV show no evidence of bias, though a sizeable one is not ruled out"
    else:
        claim = "The EBV show no evidence of bias"
    size = (
        f"bias {_value(row, '+.3g')}" if np.isnan(scaled[0]) else f"in genetic SD: {_value(scaled, '+.2f')}"
    )
    return f"{claim} ({size})."


def _dispersion(found: dict[str, np.ndarray]) -> str:
    if (row := found.get("dispersion")) is None:
        return "The partial EBV do not differ among the focal animals, so they cannot rank them."
    if np.isnan(row[1]):
        claim = f"A difference in partial EBV turned out {'smaller' if row[0] < 1 else 'larger'} later"
    elif row[2] < 1:
        claim = "They are too spread out, so differences between animals are overstated"
    elif row[1] > 1:
        claim = "They are too narrow, so differences between animals are understated"
    elif max(1 - row[1], row[2] - 1) > LOOSE:
        claim = "These data say little about whether their spread is right"
    else:
        claim = "There is no evidence that their spread is wrong"
    return f"{claim} (dispersion, ideally 1: {_value(row)})."


def _accuracy(found: dict[str, np.ndarray]) -> str:
    if (row := found.get("accuracy")) is not None:
        doubt = ", so they are not shown to be better than chance" if row[1] <= 0 else ""
        interval = f" (95% interval {row[1]:.2f} to {row[2]:.2f})" if np.isfinite(row[1:]).all() else ""
        return f"Their accuracy is {row[0]:.2f}{interval}{doubt}."
    if (row := found.get("accuracy_base_variance")) is not None:
        return f"Their accuracy is {row[0]:.2f}, or more if selection has lowered the genetic variance."
    if (ratio := found.get("accuracy_ratio")) is None:
        return ""
    if ratio[0] <= 0:
        return "They do not rise with the later EBV, so no accuracy can be given."
    return f"They have {ratio[0]:.0%} of the accuracy of the later EBV."


def _predictivity(found: dict[str, np.ndarray]) -> str:
    if (row := found.get("predictivity")) is None:
        return ""
    claim = (
        "They predict the held-out records"
        if row[1] > 0
        else "They are not shown to predict the held-out records"
    )
    return f"{claim} (correlation {_value(row)})."


def _gain(found: dict[str, np.ndarray]) -> str:
    """The held-out records decide, since the LR accuracy takes the genotypes to be right."""
    held_out, gain = found.get("predictivity_gain"), found.get("accuracy_gain")
    sentences = []
    if held_out is not None:
        claim = "Genotypes are not shown to change how well the held-out records are predicted"
        if held_out[1] > 0 or held_out[2] < 0:
            change = "better" if held_out[1] > 0 else "worse"
            claim = f"Genotypes made the prediction of the held-out records {change}"
        sentences.append(f"{claim} (change in correlation {_value(held_out, '+.3f')}).")
    if gain is not None and held_out is not None and held_out[0] <= 0 < gain[0]:
        sentences.append("The LR method finds a gain in accuracy, but the records do not bear it out.")
    elif gain is not None:
        interval = f" (95% interval {gain[1]:+.0%} to {gain[2]:+.0%})" if np.isfinite(gain[1:]).all() else ""
        sentences.append(f"By the LR method, genotyping changed the accuracy by {gain[0]:+.0%}{interval}.")
    return " ".join(sentences)
