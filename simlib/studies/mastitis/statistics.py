"""The mastitis study's evaluations against later daughters, and against the truth."""

from itertools import permutations

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.models.two_stage import saatchi_accuracy
from simlib.studies.mastitis.analyses import BY_NAME, PEDIGREE
from simlib.studies.mastitis.settings import Settings
from simlib.validation.evaluation import Evaluation
from simlib.validation.lr import lr_statistics
from simlib.validation.predictive import calibrate, pearson, predictive_checks

RESAMPLES = 400
FEWEST_YOUNG = 10  # sires, for Saatchi's accuracy


class SireValidation:
    """One data set's sires. Arrays have one element per animal of the pedigree."""

    def __init__(
        self, settings: Settings, dataset: Dataset, sires: np.ndarray, truth: pd.DataFrame, restricted: bool
    ) -> None:
        """`sires` are the rows of the genotyped sires."""
        assert dataset.pedigree is not None
        self.sires = sires
        self.families = dataset.pedigree.sire
        self.truth = truth.set_index("id")["tbv"]
        records = dataset.records
        rows = pd.Index(dataset.pedigree.ids).get_indexer(records["sire"])
        late = records["year"] >= settings.dairy.split_year
        sick = records["mastitis"]
        self.cases, self.daughters, self.all_cases, self.all_daughters = (
            np.bincount(rows, weights, len(truth)) for weights in (sick * late, late, sick, None)
        )
        early, options = (self.all_daughters - self.daughters)[sires], settings.comparison
        self.young = sires[early == 0]
        self.checked = sires[self.daughters[sires] > 0]
        if restricted:
            enough = (early >= options.training_daughters) & (
                self.daughters[sires] >= options.validation_daughters
            )
            self.checked = sires[enough]

    def statistics(self, evaluations: dict[str, Evaluation], deregressed: pd.DataFrame) -> pd.DataFrame:
        """The LR statistics and the paper's checks. A check's true value puts the truth for the EBV."""
        truth, tables = self.truth.to_numpy(), []
        best = self._checks(truth, truth)["estimate"]
        own = deregressed.iloc[self.young].dropna()
        for name, evaluation in evaluations.items():
            rival = evaluations[BY_NAME[name].rival.name]
            lr = lr_statistics([rival] if rival is evaluation else [rival, evaluation], self.truth)
            more = [
                (
                    "accuracy_whole",
                    np.nan,
                    _correlation(evaluation.whole[self.sires], truth[self.sires]),
                    np.nan,
                    np.nan,
                )
            ]
            if len(own) >= FEWEST_YOUNG:
                dgv = evaluation.partial[own.index]
                accuracy = saatchi_accuracy(
                    own["value"].to_numpy(),
                    dgv,
                    evaluations[PEDIGREE].genetic_variance,
                    own["weight"].to_numpy(),
                )
                half = 1.96 / np.sqrt(own["weight"].sum())  # weights are precisions, in genetic variances
                true = _correlation(dgv, truth[own.index])
                more.append(("accuracy_saatchi", accuracy, true, accuracy - half, accuracy + half))
            parts = [
                lr[lr["model"] == evaluation.name],
                self._checks(evaluation.partial, evaluation.whole).assign(true=best),
                pd.DataFrame(more, columns=["statistic", "estimate", "true", "lower", "upper"]),
            ]
            tables.append(pd.concat(parts).assign(model=name))
        columns = ["model", "statistic", "estimated", "true", "lower", "upper", "realised"]
        return pd.concat(tables).rename(columns={"estimate": "estimated"})[columns]

    def contrasts(self, evaluations: dict[str, Evaluation], rng: np.random.Generator) -> pd.DataFrame:
        """How far each model leads each other, with an error from resampling the sires' half-sib families."""
        focal = evaluations[PEDIGREE].focal
        family = np.unique(self.families, return_inverse=True)[1]
        counts = rng.poisson(1, (RESAMPLES + 1, family.max() + 1))
        counts[0] = 1
        scores: dict[str, dict[str, np.ndarray]] = {"accuracy": {}, "chi_square": {}}
        cases, daughters = self.cases[self.checked], self.daughters[self.checked]
        for name, evaluation in evaluations.items():
            pair = np.array([evaluation.partial[focal], self.truth.to_numpy()[focal]])
            scores["accuracy"][name] = np.array(
                [_correlation(*np.repeat(pair, n[family[focal]], axis=1)) for n in counts]
            )
            line = calibrate(evaluation.partial[self.checked], cases, daughters)
            p = line.probability if line else np.full(len(cases), np.nan)
            scores["chi_square"][name] = -counts[:, family[self.checked]] @ pearson(p, cases, daughters)
        rows = [
            (measure, first, second, lead[0], pd.Series(lead[1:]).std())
            for measure, score in scores.items()
            for first, second in permutations(score, 2)
            for lead in [score[first] - score[second]]
        ]
        return pd.DataFrame(rows, columns=["measure", "model", "rival", "lead", "se"])

    def counts(self) -> pd.DataFrame:
        """How many sires the statistics rest on, in the form of `describe`."""
        sizes = {
            "focal_sires": np.count_nonzero(self.daughters[self.sires]),
            "focal_sires_without_training_daughters": len(self.young),
            "sires_in_predictive_checks": len(self.checked),
        }
        return pd.DataFrame(
            {"records": "validation", "statistic": list(sizes), "value": list(sizes.values())}
        )

    def _checks(self, partial: np.ndarray, whole: np.ndarray) -> pd.DataFrame:
        everything = whole[self.sires], self.all_cases[self.sires], self.all_daughters[self.sires]
        return predictive_checks(
            partial[self.checked], self.cases[self.checked], self.daughters[self.checked], everything
        )


def describe(records: pd.DataFrame, split_year: int) -> pd.DataFrame:
    """The counts of the paper's Table 1, as records, statistic, value."""
    late, rows = records["year"] >= split_year, []
    for name, part in (("whole", records), ("training", records[~late]), ("validation", records[late])):
        sires = part.groupby("sire")["mastitis"]
        values = {
            "cows": len(part),
            "cases": part["mastitis"].sum(),
            "sires": sires.ngroups,
            "mean_daughters": sires.size().mean(),
            "median_daughters": sires.size().median(),
            "incidence": part["mastitis"].mean(),
            "incidence_per_sire": sires.mean().mean(),
            "year_seasons": part["year_season"].nunique(),
            "herd_years": part["herd_year"].nunique(),
        }
        rows += [(name, statistic, float(value)) for statistic, value in values.items()]
    return pd.DataFrame(rows, columns=["records", "statistic", "value"])


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if len(a) > 2 and np.ptp(a) > 0 and np.ptp(b) > 0 else np.nan
