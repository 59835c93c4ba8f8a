"""The settings of one scenario, and how they are checked. Quick to import."""

import difflib
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationError

from simlib.errors import InputError
from simlib.genetics.quality_limits import QualityLimits
from simlib.models.spec import Frequencies, Genomic, VarianceSource
from simlib.simulation.design import Section, SimulationDesign
from simlib.simulation.feasibility import check_design
from simlib.studies.mastitis.design import DairyDesign
from simlib.studies.mastitis.settings import ComparisonSettings

_DAIRY_ONLY = ("dairy.", "comparison.", "fit.tau.", "fit.omega.")
_BROILER_ONLY = (
    *("breeding.", "genotyping.", "genome.min_segregating.", "fit.genetic_variance.", "fit.maf."),
    *("populations.", "output.", "history.last_male_share."),
    *(f"trait.{name}." for name in ("variance", "polygenic", "base", "recorded", "lethal")),
)


class FitSettings(Section):
    method: Literal["ep", "mcmc"] = "ep"
    """ep (expectation propagation) or mcmc (exact sampling, and slower)."""
    genetic_variance: float | None = Field(default=None, gt=0)
    """On the probit scale. null estimates it from the whole data."""
    maf: float = Field(default=QualityLimits.maf, ge=0, lt=0.5)
    """SNP with a lower minor allele frequency are left out."""
    frequencies: Frequencies = Genomic.frequencies
    """Where G is centred: on the base population, or at the observed frequencies as in the papers."""
    variances_from: VarianceSource = Genomic.variances_from
    """Of the genomic model: auto, pedigree, or joint as in the papers."""
    blend: float = Field(default=Genomic.blend, ge=0, le=1)
    """The share of A22 in G."""
    tune: bool = Genomic.tune
    """Whether a G at the observed frequencies is scaled to the means of A22."""
    tau: float = Field(default=Genomic.tau, gt=0)
    """The weight of G's inverse in H's."""
    omega: float = Field(default=Genomic.omega, le=1)
    """The weight of A22's inverse in H's."""

    @property
    def genomic(self) -> Genomic:
        return Genomic(self.frequencies, self.variances_from, self.blend, self.tune, self.tau, self.omega)


class Run(Section):
    name: str = Field(default="study", pattern=r"^\w[\w.-]*$")
    """Results go to results/NAME unless --out is given."""
    paper: Literal["simulated", "field", "mastitis"] = "simulated"
    """simulated or field: Bermann et al. (2021), Tables 1, 2 or 3. mastitis: Parker Gaddis et al. (2015)."""
    seed: int = Field(default=1, ge=0)
    """With the number of the replicate, it fixes every random draw."""
    replicates: int = Field(default=5, ge=1, le=100_000)
    """Each has its own genome, history and population."""
    first_replicate: int = Field(default=1, ge=1)
    """Set this and replicates: 1 to rerun one replicate alone."""
    keep_genotypes: bool = False
    """Keep each population's genotypes under work/ after its fits."""
    keep_histories: bool = False
    """Keep each history under work/, so that a scenario added later need not simulate it again."""


class Settings(SimulationDesign, Run):
    fit: FitSettings = FitSettings()
    """The threshold models, with the pedigree and with genotypes."""
    dairy: DairyDesign = DairyDesign()
    """The sires and daughters of the mastitis study."""
    comparison: ComparisonSettings = ComparisonSettings()
    """Its two-stage methods and predictive checks."""

    def uses(self, name: str) -> bool:
        """Whether this kind of study has the setting or section."""
        return not f"{name}.".startswith(_BROILER_ONLY if self.paper == "mastitis" else _DAIRY_ONLY)

    def check(self) -> None:
        """Refuse a design that cannot be carried out, naming the setting."""
        if self.paper == "mastitis":
            self.dairy.check(self)
        else:
            check_design(self)

    @property
    def replicate_numbers(self) -> range:
        """The replicates to run."""
        return range(self.first_replicate, self.first_replicate + self.replicates)


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted names."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        if value is None and any(known.startswith(f"{name}.") for known in NAMES):
            continue  # a section whose lines are all commented out
        inner = flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
        if twice := flat.keys() & inner.keys():
            raise InputError(f"{min(twice)} is set twice")
        flat |= inner
    return flat


def _defaults(section: Section, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in section:
        flat |= _defaults(value, f"{prefix}{key}.") if isinstance(value, Section) else {prefix + key: value}
    return flat


NAMES = _defaults(Settings())  # every dotted name, with its default


def check_name(name: str) -> None:
    """Refuse a name that is no setting, and suggest the nearest."""
    if name not in NAMES:
        inside = [known for known in NAMES if f".{name}." in f".{known}."]
        near = inside or difflib.get_close_matches(name, [*NAMES, "sweep"], n=1)
        hint = f"did you mean {' or '.join(near)}?" if near else "`threshbreed init` writes them all"
        raise InputError(f"{name} is not a setting; {hint}")


def parse(flat: Mapping[str, Any]) -> Settings:
    """Settings from dotted names. Each value is checked on its own; `Settings.check` checks the design."""
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        check_name(name)
        if isinstance(value, bool) and not isinstance(NAMES[name], bool):
            raise InputError(f"{name} cannot be a yes/no value")
        *sections, key = name.split(".")
        section = nested
        for part in sections:
            section = section.setdefault(part, {})
        section[key] = value
    try:
        settings = Settings.model_validate(nested)
    except ValidationError as error:
        problems = {}
        for problem in error.errors():
            place = ".".join(map(str, problem["loc"])) + "."
            name = next(name for name in flat if place.startswith(f"{name}."))
            reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
            problems[name] = f"{name} cannot be {flat[name]!r}: {reason}"
        raise InputError("\n".join(problems.values())) from None
    if unused := [name for name in flat if not settings.uses(name)]:
        raise InputError(f"{unused[0]} is not a setting of a study whose paper is {settings.paper}")
    return settings
