"""The settings of the traits. Quick to import."""

from typing import Annotated, Literal

from pydantic import Field

from simlib.models.spec import Kind
from simlib.simulation.section import Section

ONLY_TRAIT = "y"  # of a study that lists no traits
MATERNAL_SUFFIX = "_maternal"  # ends the name of a trait's maternal genetic effect
Who = Literal["all", "females", "males", "sibs", "candidates", "survivors"]
Threshold = Literal["by_generation", "fixed"]
Pairs = dict[str, Annotated[float, Field(gt=-1, lt=1)]]


def column(kind: str, merit: str) -> str:
    """The name of a trait's value of some kind, such as tbv_growth. Those of y need no ending."""
    return kind if merit == ONLY_TRAIT else f"{kind}_{merit}"


class TraitDesign(Section):
    """The heritability, maternal, litter and herd are shares of the variance. The rest is residual."""

    kind: Kind
    """linear, binary or ordinal."""
    heritability: float = Field(default=0.3, gt=0, le=1)
    """Of a linear trait or a liability, in the founders unless trait.base says otherwise."""
    incidence: float = Field(default=0.07, gt=0, lt=1)
    """Of a binary trait: the share of lowest liability, which dies or falls ill and has the record 0."""
    shares: list[Annotated[float, Field(gt=0, lt=1)]] = []
    """Of an ordinal trait's categories, from the lowest."""
    threshold: Threshold = "fixed"
    """fixed is set once, in the founders; by_generation gives every generation the same shares."""
    mean: float = Field(default=0, ge=-1e12, le=1e12)
    """Of a linear trait."""
    variance: float = Field(default=1, ge=1e-6, le=1e12)
    """Of a linear trait or a liability. It sets the unit, and nothing else."""
    maternal: float = Field(default=0, ge=0, lt=1)
    """The share of that variance from the dam's genes."""
    litter: float = Field(default=0, ge=0, lt=1)
    """The share from the litter's environment."""
    herd: float = Field(default=0, ge=0, lt=1)
    """The share from the herd's."""
    recorded: Who | list[Who] = "all"
    """Who has a record: all, females, males, sibs, candidates or survivors. All of a list must hold."""
    lethal: bool = False
    """Whether the animals of the lowest category cannot breed."""

    @property
    def category_shares(self) -> list[float]:
        """From the lowest. A linear trait has none."""
        return {"linear": [], "binary": [self.incidence, 1 - self.incidence], "ordinal": self.shares}[
            self.kind
        ]

    @property
    def conditions(self) -> list[Who]:
        """All that an animal must be to have a record."""
        return [self.recorded] if isinstance(self.recorded, str) else self.recorded


class DefaultTrait(TraitDesign):
    """The trait y, and the settings that hold for all traits."""

    kind: Kind = "binary"
    """linear, binary or ordinal."""
    threshold: Threshold = "by_generation"
    """fixed is set once, in the founders; by_generation gives every generation the same shares."""
    lethal: bool = True
    """false lets the animals of the lowest category breed."""
    effects: Literal["gamma", "normal", "uniform"] = "gamma"
    """The distribution of QTL effects: gamma, normal or uniform. Signs are random."""
    gamma_shape: float = Field(default=0.4, gt=0)
    """The shape of the gamma distribution."""
    effects_per: Literal["locus", "allele"] = "locus"
    """One draw for each locus; or for each allele, as in QMSim."""
    polygenic: float = Field(default=0, ge=0, le=1)
    """The share of the genetic variance that comes from an infinitesimal polygene, not from the QTL."""
    base: Literal["founders", "history"] = "founders"
    """Where the mean is 0 and the heritability holds: founders, or history for its last generation."""

    @property
    def alone(self) -> TraitDesign:
        """The trait y."""
        own = {name: getattr(self, name) for name in TraitDesign.model_fields}
        return TraitDesign.model_validate(own | {"lethal": self.lethal and self.kind != "linear"})


class Correlations(Section):
    genetic: Pairs = {}
    """A trait's maternal effect is TRAIT_maternal."""
    residual: Pairs = {}
    """Of the traits of one animal."""
    litter: Pairs = {}
    """Of the litter effects."""
    herd: Pairs = {}
    """Of the herd effects."""
