"""What the mastitis study's jobs need. The rates are those of its preset."""

from typing import cast

from simlib.runner.costs import Work, ancestor_bytes, animal_bytes
from simlib.runner.scenarios import Scenario
from simlib.studies.mastitis.settings import Settings


def after_history(scenario: Scenario) -> dict[str, Work]:
    """By stage."""
    dairy = cast(Settings, scenario.settings).dairy
    panels = (dairy.genotyped * dairy.snps + dairy.proven_sires * dairy.dense_snps) / 4
    bulls = animal_bytes(scenario) * dairy.sires
    return {
        "breeding": (
            5e-9 * bulls,
            2 * ancestor_bytes(scenario) + bulls / 2,
            55 * dairy.records,
            1.1 * panels,
        ),
        "fit": (
            7e-3 * dairy.records + 1.5e-5 * panels,
            8000 * dairy.records + 60 * dairy.genotyped**2 + 2000 * dairy.dense_snps,
            5000 * dairy.sires,
            0,
        ),
        "validation": (1e-4 * dairy.records, 4000 * dairy.records, 200 * dairy.sires, 0),
    }
