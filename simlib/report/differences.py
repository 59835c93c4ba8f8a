"""Differences between models and between scenarios, taken replicate by replicate."""

from itertools import combinations

import pandas as pd

COLUMNS = [
    *("scenario", "model", "versus_scenario", "versus_model", "trait", "statistic", "replicates"),
    *("estimated", "estimated_se", "true", "true_se"),
]
_POWER_OF_SCALE = {"bias": 1, "genetic_variance": 2, "focal_variance": 2}
_KEY = ["trait", "statistic", "replicate"]


def paired_differences(statistics: pd.DataFrame) -> pd.DataFrame:
    """Each model less each earlier one of its scenario, and less itself in the first scenario.

    A bias or a variance is first put on the other model's scale. Gains are ratios already, and are left out.
    """
    rows = statistics[~statistics["statistic"].str.contains("gain_from|accuracy_gain")]
    parts = {key: own.set_index(_KEY) for key, own in rows.groupby(["scenario", "model"], sort=False)}
    tables, first = [], rows["scenario"].iloc[0]
    for scenario, models in rows.groupby("scenario", sort=False)["model"].unique().items():
        pairs = [(model, scenario, earlier) for earlier, model in combinations(models, 2)]
        pairs += [(model, first, model) for model in models if scenario != first and (first, model) in parts]
        for model, *versus in pairs:
            table = _difference(
                parts[scenario, model], parts[tuple(versus)], is_rescaled=versus[0] == scenario
            )
            tables.append(
                table.assign(
                    scenario=scenario, model=model, versus_scenario=versus[0], versus_model=versus[1]
                )
            )
    return pd.concat(tables, ignore_index=True)[COLUMNS] if tables else pd.DataFrame(columns=COLUMNS)


def _difference(own: pd.DataFrame, other: pd.DataFrame, is_rescaled: bool) -> pd.DataFrame:
    own = own[own.index.isin(other.index)]
    other, sides = other.reindex(own.index), ["estimated", "true"]
    power = own.index.get_level_values("statistic").map(
        lambda name: _POWER_OF_SCALE.get(name, 0) * is_rescaled
    )
    factor = (other["scale"] / own["scale"]) ** power.to_numpy(float)
    differences = (own[sides].mul(factor, axis=0) - other[sides]).dropna(how="all")
    groups = differences.groupby(["trait", "statistic"], sort=False)
    return groups.mean().join(groups.sem().add_suffix("_se")).assign(replicates=groups.size()).reset_index()
