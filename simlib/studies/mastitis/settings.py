"""The settings of the mastitis study. Quick to import."""

from typing import ClassVar, Literal

from pydantic import Field

from simlib.runner import settings
from simlib.simulation.section import Section
from simlib.studies.mastitis.design import DairyDesign

_UNUSED = (
    *("breeding", "populations", "genotyping", "traits", "correlations", "models", "statistics", "output"),
    *("genome.min_segregating", "fit.genetic_variance", "fit.maf", "history.last_male_share"),
)
_OF_THE_TRAIT = ("heritability", "incidence", "effects", "gamma_shape", "effects_per")


class ComparisonSettings(Section):
    weighting: Literal["weighted", "deregressed"] = "weighted"
    """Weighted BayesA fits the EBV with weights 1 / (1 - reliability), or Garrick's deregressed EBV."""
    two_trait_prior: Literal["data", "paper"] = "data"
    """data estimates the scale of two-trait BayesA; paper takes 4.012 degrees of freedom and 0.002."""
    effective_size: int = Field(default=100, ge=10)
    """At which BayesA stops."""
    training_daughters: int = Field(default=30, ge=0)
    """In the restricted data, the predictive checks take the sires with this many training daughters."""
    validation_daughters: int = Field(default=15, ge=1)
    """And with this many validation daughters."""


class Settings(settings.Settings):
    dairy: DairyDesign = DairyDesign()
    """The sires and daughters of the mastitis study."""
    comparison: ComparisonSettings = ComparisonSettings()
    """Its two-stage methods and predictive checks."""

    STAGE_SECTIONS: ClassVar[dict[str, tuple[str, ...]]] = {"breeding": ("dairy",), "fit": ("comparison",)}

    def why_unused(self, name: str) -> str:
        section, _, key = name.partition(".")
        is_unused = (
            section in _UNUSED or name in _UNUSED or (section == "trait" and key not in ("", *_OF_THE_TRAIT))
        )
        return "whose paper is mastitis" if is_unused else ""

    def check(self) -> None:
        self.dairy.check(self)

    def check_validation(self) -> None:
        """Any dairy population that can exist has records on both sides of the split."""
