"""The tables and figures of a study's folder. They are all of one study, or absent."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from simlib.report.sweep_layout import MOST_GROUPS, MOST_NAMED, TOPICS, FigureGroup
from simlib.runner.scenarios import Scenario, Study
from simlib.runner.stages import FILES, study_key
from simlib.store import DRAFT, atomic

MANIFEST, SUPERSEDED = "work/published.json", "work/superseded"
REPORT_LOG = "logs/report.log"

_COMMON = {
    "report.html": "The study's own report, with every table and figure.",
    "statistics.csv": "Every LR statistic beside its true value, by scenario, replicate and model.",
    "failures.csv": "The replicates that could not be fitted, with the reasons.",
}
_BROILERS = {
    "summary.csv": "Means, Monte Carlo errors and interval coverage, by scenario, model and statistic.",
    "table1.csv": "Bias, dispersion and accuracy, beside Table 1 of Bermann et al. (2021).",
    "table2.csv": "The gain in accuracy from genotypes, beside Table 2 of Bermann et al. (2021).",
    "figures/figure1.png": "Partial against whole EBV of the focal animals, in the first replicate.",
    "figures/accuracy.png": "Estimated against true accuracy, one point per replicate.",
    "figures/genetic_trend.png": "Genetic trend of the first scenario: true values and whole-data EBV.",
    "figures/inbreeding.png": "Pedigree inbreeding in the first scenario, one line per replicate.",
    "figures/ld_decay.png": "Decay of linkage disequilibrium in the first scenario, beside its expectation.",
}
_BY_PAPER = {
    "simulated": _BROILERS,
    "field": _BROILERS
    | {"table3.csv": "The stand-in's LR statistics, beside Table 3 of Bermann et al. (2021)."},
    "mastitis": {
        **{
            f"table{n}.csv": f"The stand-in beside Table {n} of Parker Gaddis et al. (2015)."
            for n in range(1, 6)
        },
        "ranking.csv": "The methods ranked against each other.",
        "reliabilities.csv": "The sires' reliabilities, by method.",
        "variances.csv": "The estimated variances beside the simulated ones.",
        "figures/figure1.png": "Reliabilities in the restricted data.",
        "figures/figure2.png": "Reliabilities in the restricted data, with the dense panel.",
        "figures/reliability_full.png": "Reliabilities in the full data.",
        "figures/accuracy.png": "The accuracy of each method.",
    },
}


def products(study: Study) -> dict[str, str]:
    """Each file that the report writes, with its caption."""
    drawn = [
        figure
        for group in figure_groups(study)
        for topic in TOPICS
        for figure in group.figures(topic).values()
    ]
    files = _COMMON | _BY_PAPER[study.settings.paper] | {f"figures/{stem}.png": text for stem, text in drawn}
    return files | {
        name.replace(".png", ".svg"): text for name, text in files.items() if name.endswith(".png")
    }


def level(scenario: Scenario, setting: str) -> Any:
    """A swept setting's value, as it stands in a table."""
    value = scenario.values[setting]
    return str(value) if isinstance(value, list) else value


def figure_groups(study: Study) -> list[FigureGroup]:
    """The named scenarios, then each grid. A grid of over two settings is cut at the levels of the others."""
    if len(study.scenarios) == 1 or study.settings.paper == "mastitis":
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


def done_file(study: Study) -> str:
    """Exists only while the folder's tables are those of this study and this code."""
    return f"work/studies/{study_key(study)}.done"


def caption_file(product: str) -> str:
    """Where `snakemake --report` finds the product's caption."""
    return f"work/captions/{Path(product).name}.rst"


def write_captions(study: Study, folder: Path) -> None:
    """Escaped, since Snakemake reads a caption as a template and then as reStructuredText."""
    for name, caption in products(study).items():
        with atomic(folder / caption_file(name)) as draft:
            draft.write_text(re.sub(r"([^\w\s]|_)", r"\\\1", caption) + "\n", encoding="utf-8")


def refuse_foreign_files(study: Study, folder: Path) -> None:
    """A file that has a product's name must be one that an earlier run published."""
    published = _published(folder)
    names = [*products(study), *([] if published else [REPORT_LOG])]
    if taken := [name for name in names if name not in published and os.path.lexists(folder / name)]:
        from simlib.io.folder import foreign_files

        raise foreign_files(folder, taken)


def _published(folder: Path) -> list[str]:
    return json.loads((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).exists() else []


def withdraw(study: Study, folder: Path) -> None:
    """Before any job runs, move the tables of other settings or code to work/superseded."""
    if (folder / done_file(study)).exists():
        return
    refuse_foreign_files(study, folder)
    for marker in folder.glob("work/studies/*.done"):
        marker.unlink()
    for name in _published(folder):
        if (folder / name).is_file():
            (folder / SUPERSEDED / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).replace(folder / SUPERSEDED / name)
    with atomic(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(list(products(study))), encoding="utf-8")


def tidy(study: Study, folder: Path, keep_all: bool) -> None:
    """Once the study is finished, remove the drafts and the large files that broken runs left."""
    if not (folder / done_file(study)).exists():
        return
    kept = {"history": study.settings.keep_histories, "genotypes": study.settings.keep_genotypes}
    patterns = [
        FILES[name][1].format(key="*", replicate="*") for name in kept if not (kept[name] or keep_all)
    ]
    for pattern in (*patterns, *(f"{inside}{DRAFT}*" for inside in ("", "figures/", "work/*/*/"))):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
