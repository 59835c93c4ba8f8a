"""The settings of one scenario, and how they are checked. Quick to import."""

import re
from typing import Any, ClassVar, Literal

from pydantic import Field

from simlib.errors import InputError
from simlib.genetics.quality_limits import QualityLimits
from simlib.models.spec import GENETIC, Frequencies, Genomic, VarianceSource
from simlib.schemes.model_options import StudyModel
from simlib.schemes.own_code import is_reference
from simlib.simulation.design import CRITERIA, SimulationDesign
from simlib.simulation.feasibility import check_design, check_traits, check_validation
from simlib.simulation.section import Section
from simlib.simulation.trait_design import TraitDesign

POPULATION = "population"  # where the tables name a model, marks what the scheme achieved
MOST_MODELS = 50
_TAKEN = (*CRITERIA, "age", POPULATION, "true", "generation", "inbreeding")
_STATISTICS = (
    "bias",
    "dispersion",
    "accuracy",
    "gain_from",
    "genetic_variance",
    "focal_variance",
    "candidate_accuracy",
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
    paper: str | None = "simulated"
    """simulated or field: Bermann et al. (2021). mastitis: Parker Gaddis et al. (2015). null: no paper."""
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
    """How the models are fitted, unless they say otherwise."""
    models: dict[str, dict[str, Any]] = {}
    """By name, each with the options of `fit`. {} is the simulated model, without and with genotypes."""
    statistics: dict[str, str] = {}
    """Your own by name, each as module:function."""

    # A paper's own sections, by the first stage that uses each.
    STAGE_SECTIONS: ClassVar[dict[str, tuple[str, ...]]] = {}

    def why_unused(self, name: str) -> str:
        """What sets this study apart, if that leaves the setting without effect."""
        section, _, key = name.partition(".")
        if self.traits and section == "trait" and key in TraitDesign.model_fields:
            return "that lists traits; set it in each of them"
        return "that lists traits or models" if name == "fit.genetic_variance" and not self.is_plain else ""

    def uses(self, name: str) -> bool:
        """Whether this study has the setting or section."""
        return not self.why_unused(name)

    @property
    def is_plain(self) -> bool:
        """Whether it has just the trait y and the default models."""
        return not (self.traits or self.models)

    def check_names(self) -> None:
        """Refuse what is misspelt or has no meaning. That is an error even in one scenario of a sweep."""
        check_traits(self)
        self._check_models()
        for plan in (*self.populations, self.breeding):
            for setting, criterion in plan.criteria.items():
                known = [*CRITERIA, *self.models, *(["age"] if setting == "culling" else [])]
                if criterion not in known and not is_reference(criterion):
                    raise InputError(
                        f"breeding.{setting} cannot be {criterion!r}: "
                        f"it should be {', '.join(known)} or module:function"
                    )
                if setting == "mating_on" and criterion in ("tm", "tmg", *self.models):
                    raise InputError(
                        f"breeding.mating_on cannot be {criterion}, since the founders have no records"
                    )
        for name, reference in self.statistics.items():
            if not is_reference(reference):
                raise InputError(f"statistics.{name} must read module:function")
            if name.startswith(_STATISTICS):
                raise InputError(f"statistics.{name} starts as one of ours does; choose another name")

    def _check_models(self) -> None:
        if len(self.models) > MOST_MODELS:
            raise InputError(f"models: a study has at most {MOST_MODELS}")
        for name in self.models:
            if name in _TAKEN or not re.fullmatch(r"\w[\w +-]*", name):
                raise InputError(
                    f"models.{name}: a name has letters, digits, blanks and _ + -, "
                    f"and is none of {', '.join(_TAKEN)}"
                )
        self.study_models(self.first_replicate)

    def check(self) -> None:
        """Refuse a design that cannot be carried out, naming the setting."""
        check_design(self)
        for name, model in self.study_models(self.first_replicate).items():
            if model.genotypes and not self.genotyped(self.breeding):
                raise InputError(f"models.{name} needs genotypes, but genotyping.generations is 0")

    def check_validation(self) -> None:
        """Refuse a population that can be simulated, but whose models cannot be validated."""
        check_validation(self)

    def model_defaults(self, replicate: int) -> dict[str, Any]:
        """The first replicate has the study's own seed, so that `validate --seed` gives its very numbers."""
        return self.fit.model_dump(exclude={"genetic_variance"}) | {
            "seed": self.seed + (replicate - 1) * 2**32
        }

    def study_models(self, replicate: int) -> dict[str, StudyModel]:
        """Those that are validated."""
        components, listed, models = self.components, dict(self.models), {}
        if not listed:
            given = {"variance": {GENETIC: self.fit.genetic_variance}} if self.fit.genetic_variance else {}
            is_linear = next(iter(components.traits.values())).kind == "linear"
            pedigree, genomic = ("BLUP", "ssGBLUP") if is_linear else ("TM", "TMG")
            listed = {pedigree: given} | (
                {genomic: given | {"genotypes": True}} if self.genotyped(self.breeding) else {}
            )
        for name, options in listed.items():
            try:
                models[name] = StudyModel.of(options, components, self.model_defaults(replicate))
            except InputError as error:
                raise InputError(f"models.{name}: {error}") from None
        return models

    @property
    def own_functions(self) -> list[str]:
        """Each module:function that the study names."""
        named = [
            criterion for plan in (*self.populations, self.breeding) for criterion in plan.criteria.values()
        ]
        named += [options.get("function", "") for options in self.models.values()]
        return list(dict.fromkeys(filter(is_reference, [*named, *self.statistics.values()])))

    @property
    def replicate_numbers(self) -> range:
        """The replicates to run."""
        return range(self.first_replicate, self.first_replicate + self.replicates)
