"""The options that `fit`, `validate` and `check` share, in Python and on the command line."""

import math
from dataclasses import dataclass, fields
from typing import Any, get_args

from simlib.errors import InputError
from simlib.genetics.quality_limits import QualityLimits
from simlib.models.spec import (
    GENETIC,
    GROUPS,
    MARKER,
    RESIDUAL,
    Chains,
    Covariance,
    Frequencies,
    Genomic,
    Method,
    Model,
    Prior,
    Role,
    Trait,
    VarianceSource,
    cluster_name,
    pooled_name,
)
from simlib.options.files import FileOptions
from simlib.options.keywords import NO_NAME, NO_NAMES, Name, Names
from simlib.options.text import (
    as_names,
    assigned,
    flag,
    for_traits,
    parse_numbers,
    parse_regression,
    parse_trait,
)


@dataclass(frozen=True, kw_only=True)
class Options(FileOptions):
    """The model, beside its files.

    Parameters
    ----------
    id
        The records' column of animals (of sires, in a sire model). Columns go by name, or by number from 1.
    trait
        NAME, NAME:binary or NAME:ordinal. Repeatable.
    categories
        TRAIT=LOWEST,...,HIGHEST: the order of categories that are words.
    fixed
        A column of fixed classes; A:B is an interaction. Add @TRAIT,TRAIT for those traits only. Repeatable.
    covariate
        A column of numbers, fitted by regression; X:A gives each level of A a slope. Takes @ too. Repeatable.
    random
        A column of independent random classes; dam may be the pedigree's. Takes A:B and @ too. Repeatable.
    maternal
        The column of dams, for a maternal genetic effect; dam may be the pedigree's. Takes @ too.
    regression
        COLUMN or COLUMN:ORDER: random regression of the animal's effects, on a line or Legendre polynomials.
        A,B,C regresses on those columns as they stand.
    index
        TRAIT=WEIGHT adds a selection index to the breeding values. Repeatable.
    weight
        A column that divides the residual variance; with a categorical trait, a count of equal records.
    sire_model
        Records belong to the offspring of the animals in --id.
    variance
        COMPONENT=VALUES fixes genetic, residual or a random column: the upper triangle, row by row, with NA
        for an entry to be estimated. Repeatable.
    prior
        COMPONENT=DF:SCALE, a scaled inverse chi-square (for a matrix, inverse Wishart) prior. Repeatable.
    method
        ep is fast, and is BLUP with REML for linear traits; mcmc samples exactly; bayesa fits SNP effects.
    seed
        Of every random number.
    approximate_sd
        With thousands of genotyped animals or crossed levels, fit takes SDs from draws, not a dense matrix.
    metafounders
        The unknown-parent groups are related base populations.
    gamma
        Their relationships: the upper triangle, row by row. By default they come from the genotypes.
    frequencies
        Where G is centred: on the base population, or at the observed frequencies as in BLUPF90.
    variances_from
        What a single-step fit estimates its variances from; auto takes the pedigree where joint is unsafe.
    blend
        The share of A22 in G.
    tune
        Shift and scale a G at the observed frequencies to match A22.
    tau
        The weight of the inverse of G in H.
    omega
        The weight of the inverse of A22 in H.
    chains
        How many; by default the sampler chooses.
    effective_size
        Sample until breeding values and variances have this many effective draws.
    rounds
        Sample this many rounds in each chain instead, burn-in included.
    burn_in
        Rounds to discard; by default the sampler chooses.
    thin
        Keep one round in this many.
    max_rounds
        Give up if the effective size is not reached by then.
    """

    id: Name = NO_NAME
    trait: Names = NO_NAMES
    categories: Names = NO_NAMES
    fixed: Names = NO_NAMES
    covariate: Names = NO_NAMES
    random: Names = NO_NAMES
    maternal: Name = NO_NAME
    regression: Name = NO_NAME
    index: Names = NO_NAMES
    weight: Name = NO_NAME
    sire_model: bool = False
    variance: Names = NO_NAMES
    prior: Names = NO_NAMES
    method: Method = Model.method
    seed: int = Model.seed
    approximate_sd: bool = False

    metafounders: bool = False
    gamma: Name = NO_NAME
    frequencies: Frequencies = Genomic.frequencies
    variances_from: VarianceSource = Genomic.variances_from
    blend: float = Genomic.blend
    tune: bool = Genomic.tune
    tau: float = Genomic.tau
    omega: float = Genomic.omega

    chains: int | None = Chains.chains
    effective_size: int = Chains.effective_size
    rounds: int | None = Chains.rounds
    burn_in: int | None = Chains.burn_in
    thin: int = Chains.thin
    max_rounds: int = Chains.max_rounds

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name, None)
            if value is not None and not (isinstance(value, int | float) and low <= value <= high):
                raise InputError(f"{flag(name)} must be a number from {low:g} to {high:g}, not {value!r}")
        for name, kind in (
            ("method", Method),
            ("frequencies", Frequencies),
            ("variances_from", VarianceSource),
        ):
            if getattr(self, name) not in get_args(kind):
                raise InputError(f"{flag(name)} must be one of {', '.join(get_args(kind))}")
        for name, needed in _NEEDS.items():
            value = getattr(self, name)
            if (bool(value) if isinstance(value, bool | tuple) else value is not None) and getattr(
                self, needed
            ) is None:
                raise InputError(f"{flag(name)} needs {flag(needed)}")
        if self.gamma is not None and not self.metafounders:
            raise InputError("--gamma needs --metafounders")

    @property
    def quality_limits(self) -> QualityLimits | None:
        return self._part(QualityLimits) if self.quality_control else None

    @property
    def traits(self) -> tuple[Trait, ...]:
        return tuple(map(parse_trait, self.trait))

    @property
    def orders(self) -> dict[str, list[str]]:
        names = [trait.name for trait in self.traits if trait.kind != "linear"]
        return {
            name: text.split(",") for name, text in assigned("categories", self.categories, names).items()
        }

    @property
    def variances(self) -> dict[str, Covariance]:
        given = assigned("variance", self.variance, self._components)
        return {name: parse_numbers("variance", text, may_be_free=True) for name, text in given.items()}

    def model(self) -> Model:
        """The model, once its parts are known to fit together."""
        if not self.id or not self.trait:
            raise InputError("name the column of animals with --id, and the trait with --trait")
        if self.method == "bayesa" and self.genotypes is None:
            raise InputError("--method bayesa needs --genotypes")
        if self.method == "ep" and self._part(Chains) != Chains():
            raise InputError(
                "chains, rounds, burn-in, thinning and effective size need --method mcmc or bayesa"
            )
        priors = {}
        for name, text in assigned("prior", self.prior, self._components).items():
            df, colon, scale = text.partition(":")
            if not colon or len(degrees := parse_numbers("prior", df)) != 1:
                raise InputError(f"--prior {name}={text} must read {name}=DF:SCALE")
            priors[name] = Prior(degrees[0], parse_numbers("prior", scale))
        effects, traits = self._effects, [trait.name for trait in self.traits]
        weights = {
            name: parse_numbers("index", text) for name, text in assigned("index", self.index, traits).items()
        }
        if any(len(weight) != 1 for weight in weights.values()):
            raise InputError("--index needs one weight for each trait, with a decimal point")
        model = Model(
            id=self.id,
            traits=self.traits,
            fixed=self._named("fixed"),
            covariates=self._named("covariate"),
            random=self._named("random"),
            maternal=next(iter(self._named("maternal")), None),
            regression=None if self.regression is None else parse_regression(self.regression),
            only={effect: tuple(own) for effect, own in effects.items() if len(own) < len(traits)},
            index={name: weight for name, (weight,) in weights.items()},
            weight=self.weight,
            sire_model=self.sire_model,
            variances=self.variances,
            priors=priors,
            genomic=self._part(Genomic),
            method=self.method,
            chains=self._part(Chains),
            seed=self.seed,
            pooled=() if self.blupf90_rules else None,
            stand_ins=() if self.blupf90_rules else None,
        )
        model.check()
        return model

    @property
    def gamma_entries(self) -> Covariance | None:
        return None if self.gamma is None else parse_numbers("gamma", self.gamma)

    @property
    def _effects(self) -> dict[tuple[Role, str], list[str]]:
        """The traits of each effect. The column of animals is spelt as in `id`."""
        traits, effects = [trait.name for trait in self.traits], dict[tuple[Role, str], list[str]]()
        for role in get_args(Role):
            for text in as_names(role, getattr(self, role)):
                name, own = for_traits(role, text, traits)
                name = self.id if self.id and name.casefold() == self.id.casefold() else name
                if set(own) & set(effects.setdefault((role, name), [])):
                    raise InputError(f"column {name!r} is in the model twice")
                effects[role, name] += own
        return effects

    def _named(self, role: Role) -> tuple[str, ...]:
        return tuple(name for own, name in self._effects if own == role)

    @property
    def _components(self) -> list[str]:
        """A fixed class has a variance where a categorical trait pools its levels."""
        random, components = self._named("random"), [GENETIC, RESIDUAL, *self._named("random")]
        if any(trait.is_categorical for trait in self.traits):
            pooled = [pooled_name(name, random) for name in self._named("fixed")]
            components += [*pooled, *map(cluster_name, pooled), GROUPS]
        return [*components, MARKER] if self.method == "bayesa" else components

    def _part(self, kind: Any) -> Any:
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})


_NEEDS = {"map": "genotypes", "exclude_chromosome": "genotypes", "keep_unrecorded": "pedigree_depth"}
_NEEDS |= dict.fromkeys(
    ["animal_column", "sire_column", "dam_column", "foster_column", "pedigree_depth"], "pedigree"
)
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["blend", "call_rate", "animal_call_rate", "hwe", "conflicts", "duplicates"], (0, 1)),
    **dict.fromkeys(["effective_size", "rounds", "thin", "max_rounds", "pedigree_depth"], (1, 1e9)),
    **{"maf": (0, 0.5), "tau": (0.001, 10), "omega": (-10, 10), "chains": (1, 256)},
    **{"folds": (2, 100), "burn_in": (0, 1e9), "seed": (0, math.inf)},
}
