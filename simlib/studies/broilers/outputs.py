"""The paper's tables, beside a study's own. Quick to import."""

from simlib.runner import outputs as general
from simlib.runner.scenarios import Study

_CAPTIONS = {
    "table1.csv": "Bias, dispersion and accuracy, in the layout of Table 1 of Bermann et al. (2021).",
    "table2.csv": "The gain in accuracy from genotypes, in the layout of Table 2 of Bermann et al. (2021).",
}
_OF_THE_FIELD = {
    "table3.csv": "The stand-in's LR statistics, in the layout of Table 3 of Bermann et al. (2021)."
}


def has_tables(study: Study) -> bool:
    """Whether the study has the paper's trait and its two models, which the tables are made for."""
    return all(s.settings.is_plain and s.settings.trait.kind != "linear" for s in study.scenarios)


def outputs(study: Study) -> dict[str, str]:
    """Each file with its caption."""
    tables = _CAPTIONS | (_OF_THE_FIELD if study.settings.paper == "field" else {})
    return general.outputs(study) | (tables if has_tables(study) else {})
