"""The LR statistics, each beside what it estimates. Variances and covariances divide by n."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from simlib.validation.evaluation import Evaluation

COLUMNS = ["model", "statistic", "estimate", "lower", "upper", "realised", "true"]
_ACCURACIES = ("accuracy", "accuracy_as_published", "accuracy_base_variance")
_GENOMIC_GAINS = ("accuracy_gain", "gain_from_genotypes", "gain_from_genotypes_adjusted")
_ROUNDING = 1e-9  # of the whole EBV's SD


def lr_statistics(evaluations: list[Evaluation], truth: pd.Series | None = None) -> pd.DataFrame:
    """One row per model and statistic. The gains from genotypes are over the first model.

    `estimate` is the LR method's. `true` is the statistic with the true breeding values as the benchmark;
    `truth` gives them by identifier, on the scale of the EBV. `realised`, `lower` and `upper` are the
    centre and the 95% limits of that true value's posterior, given the whole data.
    """
    (pedigree_model, *_), rows = evaluations, []
    for evaluation in evaluations:
        rival = None if evaluation is pedigree_model else pedigree_model
        drawn = _realised(evaluation, rival, evaluation.draws.astype(float))
        true = {}
        if truth is not None:
            values = truth.reindex(evaluation.ids).to_numpy(float)
            values = values - values[evaluation.base].mean()
            true = {
                name: value[0]
                for name, value in _realised(evaluation, rival, values[None, evaluation.focal]).items()
            }
            true["genetic_variance"] = values[evaluation.base].var()
        for statistic, estimate in _estimates(evaluation, rival).items():
            limits = [*evaluation.variance_limits, np.nan]
            if statistic != "genetic_variance":
                limits = _interval(statistic, drawn[statistic], evaluation.draws_df)
            if statistic in _ACCURACIES and evaluation.variance_limits[0] == 0:
                limits[0] = np.minimum(limits[0], 0)  # the draws take it for granted that there is variance
            if statistic == "focal_variance" and evaluation.variance_limits[0] == 0:
                # The draws stay within a few times the estimate, which may be next to nothing.
                most = evaluation.variance_factor * evaluation.variance_limits[1]
                limits[:2] = np.minimum(limits[0], 0), np.maximum(limits[1], most)
            rows.append([evaluation.name, statistic, estimate, *limits, true.get(statistic, np.nan)])
    return pd.DataFrame(rows, columns=COLUMNS)


def _estimates(evaluation: Evaluation, rival: Evaluation | None) -> dict[str, float]:
    partial, whole = evaluation.partial[evaluation.focal], evaluation.whole[evaluation.focal]
    varying = _varying(evaluation)
    covariance, ratio = _cov(varying, whole), _cor(varying, whole)
    with np.errstate(invalid="ignore", divide="ignore"):  # a negative covariance gives no accuracy
        out = {
            "bias": _level(evaluation) - whole.mean(),
            "dispersion": covariance / partial.var(),
            "accuracy": np.sqrt(covariance / evaluation.focal_variance),
            "accuracy_as_published": np.sqrt(
                covariance / (evaluation.variance_factor * evaluation.focal_variance)
            ),
            "accuracy_base_variance": np.sqrt(
                covariance / (evaluation.variance_factor * evaluation.genetic_variance)
            ),
            "accuracy_ratio": ratio,
            "gain_from_phenotypes": 1 / ratio - 1,
        }
        if rival is not None:
            out["accuracy_gain"] = out["accuracy"] / np.float64(_estimates(rival, None)["accuracy"]) - 1
            agreement = _cor(_varying(rival), varying)
            out["gain_from_genotypes"] = 1 / agreement - 1
            out["gain_from_genotypes_adjusted"] = (
                np.sqrt(rival.genetic_variance / evaluation.genetic_variance) / agreement - 1
            )
    out |= {"genetic_variance": evaluation.genetic_variance, "focal_variance": evaluation.focal_variance}
    return {name: float(value) for name, value in out.items()}


def _realised(evaluation: Evaluation, rival: Evaluation | None, true: np.ndarray) -> dict[str, np.ndarray]:
    """The statistics' targets, for each row of true values."""
    partial, whole = _varying(evaluation), evaluation.whole[evaluation.focal]
    accuracy = _cor(partial, true)
    out = dict.fromkeys(_ACCURACIES, accuracy)
    out["bias"] = _level(evaluation) - true.mean(axis=1)
    out["dispersion"] = _cov(partial, true) / partial.var()
    out["accuracy_ratio"] = accuracy / _cor(whole, true)
    out["gain_from_phenotypes"] = 1 / out["accuracy_ratio"] - 1
    out["focal_variance"] = true.var(axis=1)
    if rival is not None:
        out |= dict.fromkeys(_GENOMIC_GAINS, accuracy / _cor(_varying(rival), true) - 1)
    return out


def _interval(statistic: str, draws: np.ndarray, df: float) -> list[float]:
    """Lower limit, upper limit and centre."""
    if len(draws) == 0 or np.isnan(draws).any():
        return [np.nan] * 3

    def plain(values: np.ndarray) -> np.ndarray:
        half = stdtrit(df, 0.975) * values.std(ddof=1) * np.sqrt(1 + 1 / (df + 1))
        return values.mean() + np.array([-half, half, 0])

    if statistic in (*_GENOMIC_GAINS, "gain_from_phenotypes"):
        # A gain has an accuracy in its denominator; the reciprocal of 1 + gain is nearer to normal.
        lower, upper, centre = plain(1 / (1 + draws))
        return [1 / value - 1 if value > 0 else np.inf for value in (upper, lower, centre)]
    if statistic == "focal_variance":  # its cube root is nearer to normal
        return [*np.maximum(plain(np.cbrt(draws))[:2], 0) ** 3, draws.mean()]
    lower, upper, centre = plain(draws)
    if statistic in _ACCURACIES:
        return [max(lower, -1), min(upper, 1), centre]
    return [lower, upper, centre]


def _level(evaluation: Evaluation) -> float:
    """The focal animals' mean partial EBV; NaN if all animals are focal, since then there is no base."""
    return (
        evaluation.partial[evaluation.focal].mean() if len(evaluation.focal) < len(evaluation.ids) else np.nan
    )


def varies(partial: np.ndarray, whole: np.ndarray) -> bool:
    """Partial EBV that differ only by rounding predict nothing."""
    return bool(partial.std() > _ROUNDING * whole.std())


def _varying(evaluation: Evaluation) -> np.ndarray:
    """The focal animals' partial EBV, or NaN if they are all alike."""
    partial = evaluation.partial[evaluation.focal]
    return partial if varies(partial, evaluation.whole) else np.full(len(partial), np.nan)


def _cov(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return b @ (a - a.mean()) / len(a)


def _cor(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return _cov(a, b) / (a.std() * b.std(axis=-1))
