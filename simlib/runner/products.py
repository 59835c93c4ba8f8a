"""The tables and figures of a study's folder. They are all of one study, or absent."""

import json
import os
import re
from pathlib import Path

from simlib.runner.papers import part
from simlib.runner.scenarios import Study
from simlib.runner.stages import FILES, study_key
from simlib.store import DRAFT, atomic

MANIFEST, SUPERSEDED = "work/published.json", "work/superseded"
REPORT_LOG, WORKFLOW_LOG, RESULT = "logs/report.log", "logs/snakemake.txt", "result.txt"
LOG_HEADING = b"# Snakemake's lines in the last `threshbreed run`\n"  # which marks that log as ours

_COMMON = {
    "report.html": "The study's own report, with every table and figure.",
    "statistics.csv": "Every LR statistic beside its true value, by scenario, replicate and model.",
    "generations.csv": "The response, variance, incidence and inbreeding, by scenario and generation.",
    "figures/generations.png": "The response, genetic variance, incidence and inbreeding, by generation.",
    RESULT: "The result in a few lines, as `run` prints it.",
    "failures.csv": "The replicates that could not be fitted, with the reasons.",
}


def products(study: Study) -> dict[str, str]:
    """Each file that the report writes, with its caption."""
    files = _COMMON | part(study.settings.paper, "outputs").outputs(study)
    return files | {
        name.replace(".png", ".svg"): text for name, text in files.items() if name.endswith(".png")
    }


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
    taken = [name for name in names if name not in published and os.path.lexists(folder / name)]
    if (log := folder / WORKFLOW_LOG).is_file():
        with log.open("rb") as file:
            taken += [] if file.readline() in (LOG_HEADING, b"") else [WORKFLOW_LOG]
    if taken:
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
