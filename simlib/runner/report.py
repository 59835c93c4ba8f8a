"""The report of a simulated breeding scheme, from what its replicates have left."""

import numpy as np
import pandas as pd
from markupsafe import Markup

from simlib.report import study
from simlib.report.scheme_in_words import scheme_in_words
from simlib.runner.gathered import Gathered
from simlib.runner.outputs import figure_groups
from simlib.runner.scenarios import Scenario
from simlib.runner.summary import load_groups
from simlib.simulation.theory import expected_ld
from simlib.simulation.trait_design import ONLY_TRAIT


def write_report(
    gathered: Gathered, generations: pd.DataFrame, beside_paper: Markup | None = None
) -> list[str]:
    """Returns the result in a few paragraphs. `beside_paper` is a section that a paper's folder adds."""
    first, scenarios = gathered.first, gathered.study.scenarios
    shown = [load_groups(path) for path in gathered.fitted[first.name].values()]
    results = study.Results(
        name=gathered.study.settings.name,
        design=scheme_in_words(first.settings, first.settings.study_models(1)),
        statistics=statistics_of(gathered),
        achieved=gathered.last_generation,
        generations=generations,
        focal=pd.DataFrame(shown[0]["focal"]),
        trends=pd.concat(pd.DataFrame(tables["generations"]) for tables in shown).drop(
            columns="inbreeding", errors="ignore"
        ),
        linkage=_linkage(first, [pd.DataFrame(tables["linkage"]) for tables in shown]),
        settings={scenario.name: scenario.values for scenario in scenarios},
        versions=gathered.versions,
        failures=gathered.failures,
        swept={scenario.name: gathered.swept(scenario) for scenario in scenarios},
        figure_groups=figure_groups(gathered.study),
        beside_paper=beside_paper,
    )
    return study.write_report(results, gathered.folder)


def statistics_of(gathered: Gathered) -> pd.DataFrame:
    """Of the models. Release 0.1.0 stored neither the trait nor the scale, which its models shared."""
    table = gathered.table("statistics")
    return table if "trait" in table else table.assign(trait=ONLY_TRAIT, scale=1.0)


def _linkage(scenario: Scenario, replicates: list[pd.DataFrame]) -> pd.DataFrame:
    """The expectation holds for loci of two alleles."""
    past, is_known = scenario.settings.history, not scenario.settings.has_several_alleles
    table, sizes = pd.concat(replicates).groupby("morgans").mean(), past.effective_sizes
    return table.assign(
        theory=[expected_ld(sizes, past.mutation_rate, d) if is_known else np.nan for d in table.index]
    )
