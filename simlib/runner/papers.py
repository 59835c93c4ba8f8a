"""Where a study's parts are found. A paper's folder has those that differ from the runner's own."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

Part = Literal["settings", "steps", "costs", "outputs", "report", "export"]
FOLDERS = {"simulated": "broilers", "field": "broilers", "mastitis": "mastitis"}  # by the setting `paper`
_STUDIES = Path(__file__).parents[1] / "studies"


@cache
def module_of(paper: str | None, name: Part) -> str:
    """The name of the module, which is not imported."""
    if paper is not None and (_STUDIES / FOLDERS[paper] / f"{name}.py").is_file():
        return f"simlib.studies.{FOLDERS[paper]}.{name}"
    return f"simlib.runner.{name}"


def part(paper: str | None, name: Part) -> Any:
    """The module."""
    return import_module(module_of(paper, name))
