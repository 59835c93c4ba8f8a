"""Gather a study's replicates into its tables and its report."""

import json
from pathlib import Path

import pandas as pd

from simlib.io.export import write_table
from simlib.report import achievements
from simlib.report.page import save_figure
from simlib.runner.gathered import Gathered
from simlib.runner.papers import part
from simlib.runner.products import RESULT, write_captions
from simlib.runner.scenarios import Study
from simlib.store import atomic


def write_results(study_file: Path, folder: Path) -> None:
    """Write what every kind of study has, and then the tables and the report of its own kind."""
    study = Study.from_config(json.loads(study_file.read_text(encoding="utf-8")))
    gathered = Gathered(study, folder)
    write_captions(study, folder)
    write_table(gathered.failures, folder / "failures.csv")
    statistics = pd.concat([gathered.table("statistics"), gathered.last_generation], ignore_index=True)
    write_table(gathered.with_swept(statistics), folder / "statistics.csv")
    generations = achievements.means(gathered.achieved)
    write_table(gathered.with_swept(generations).round(5), folder / "generations.csv")
    save_figure(achievements.figure(generations), folder / "figures/generations.png")
    paragraphs = part(study.settings.paper, "report").write_report(gathered, generations)
    if len(gathered.failures):
        paragraphs.append(
            f"Replicates that could not be fitted: {len(gathered.failures):,}. See failures.csv"
        )
    with atomic(folder / RESULT) as draft:
        draft.write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
