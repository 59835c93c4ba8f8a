"""The tables and figures that a study's report writes. Quick to import, since the workflow names them."""

from collections import defaultdict
from typing import Any

from simlib.report.sweep_layout import MOST_GROUPS, MOST_NAMED, TOPICS, FigureGroup
from simlib.runner.scenarios import Scenario, Study

_CAPTIONS = {
    "summary.csv": "Means, Monte Carlo errors and interval coverage, by scenario, model and statistic.",
    "differences.csv": "Paired differences between models, and between scenarios, with Monte Carlo errors.",
    "figures/figure1.png": "Partial against whole EBV of the focal animals, in the first replicate.",
    "figures/accuracy.png": "Estimated against true accuracy, one point per replicate.",
    "figures/genetic_trend.png": "Genetic trend of the first scenario: true values and whole-data EBV.",
    "figures/ld_decay.png": "Decay of linkage disequilibrium in the first scenario, beside its expectation.",
}


def outputs(study: Study) -> dict[str, str]:
    """Each file with its caption, beside those that every kind of study has."""
    drawn = [
        figure
        for group in figure_groups(study)
        for topic in TOPICS
        for figure in group.figures(topic).values()
    ]
    return _CAPTIONS | {f"figures/{stem}.png": text for stem, text in drawn}


def level(scenario: Scenario, setting: str) -> Any:
    """A swept setting's value, as it stands in a table."""
    inside = {
        name[len(setting) + 1 :]: v for name, v in scenario.values.items() if name.startswith(f"{setting}.")
    }
    value = inside or scenario.values.get(setting)
    return str(value) if isinstance(value, list | dict) else value


def figure_groups(study: Study) -> list[FigureGroup]:
    """The named scenarios, then each grid. A grid of over two settings is cut at the levels of the others."""
    if len(study.scenarios) == 1:
        return []
    entries = defaultdict(list)
    for scenario in study.scenarios:
        entries[scenario.entry].append(scenario)
    named: list[str] = []
    grids: list[FigureGroup] = []
    for scenarios in entries.values():
        axes = [axis for axis in scenarios[0].axes if len({level(s, axis) for s in scenarios}) > 1]
        if not axes:
            named += [scenario.name for scenario in scenarios]
            continue
        slices: dict[str, dict[str, tuple]] = defaultdict(dict)
        for s in scenarios:
            rest = "".join(f", at {axis} = {level(s, axis)}" for axis in axes[2:])
            slices[rest][s.name] = tuple("null" if (v := level(s, axis)) is None else v for axis in axes[:2])
        for rest, points in slices.items():
            title = f"by {' and '.join(axes[:2])}{rest}, in {scenarios[0].entry}"
            grids.append(FigureGroup(f"grid{len(grids) + 1}", title, tuple(axes[:2]), points))
    pages = [dict.fromkeys(named[k : k + MOST_NAMED], ()) for k in range(0, len(named), MOST_NAMED)]
    lists = [FigureGroup(f"named{k}", "in the named scenarios", (), page) for k, page in enumerate(pages, 1)]
    return (lists + grids)[:MOST_GROUPS]
