"""How the mastitis study compares its methods. Quick to import."""

from typing import Literal

from pydantic import Field

from simlib.simulation.design import Section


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
