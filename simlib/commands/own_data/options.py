"""The options that `fit`, `validate` and `check` share, in Python and on the command line."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from simlib.errors import InputError
from simlib.genetics.quality_limits import QualityLimits
from simlib.models.spec import Chains, Covariance, Genomic, Kind, Method, Model, Prior, Trait

Names = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Data, model and quality control.

    Parameters
    ----------
    pedigree
        Animal, sire and dam, in the first three columns unless the header names them.
    genotypes
        PLINK .bed or .raw, VCF, BLUPF90 or QMSim text, or a table of allele counts.
    missing
        A code for a missing trait value, besides a blank, NA and a lone dot. Repeatable.
    missing_genotype
        A code for a missing call, besides 5, a blank and NA. Repeatable.
    groups
        A parent code that is an unknown-parent group. Negative codes need no listing. Repeatable.
    maternal_grandsires
        The pedigree's third column is the dam's sire. A header that says so is enough.
    id
        The records' column of animals (of sires, in a sire model). Columns go by name, or by number from 1.
    trait
        NAME, NAME:binary or NAME:ordinal. Give it twice for a two-trait model.
    categories
        TRAIT=LOWEST,...,HIGHEST: the order of categories that are words.
    fixed
        A column of fixed classes. Repeatable.
    covariate
        A column of numbers, fitted by regression. Repeatable.
    random
        A column of independent random classes. Repeatable.
    weight
        A column that divides the residual variance; with a categorical trait, a count of equal records.
    sire_model
        Records belong to the offspring of the animals in --id.
    variance
        COMPONENT=VALUE fixes genetic, residual or a random column. Two traits take VAR1,COV,VAR2. Repeatable.
    prior
        COMPONENT=DF:SCALE, a scaled inverse chi-square (two traits: inverse Wishart) prior. Repeatable.
    method
        ep is fast, and is BLUP with REML for linear traits; mcmc samples exactly; bayesa fits SNP effects.
    seed
        Of every random number.
    approximate_sd
        With over 3,000 genotyped animals, fit takes SDs from draws, which needs no dense matrix.
    blend
        The share of A22 in G.
    tune
        Shift and scale G to match A22.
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
    quality_control
        Filter the genotypes.
    call_rate
        Least share of calls for a SNP.
    animal_call_rate
        Least share of calls for an animal.
    maf
        Least minor allele frequency.
    hwe
        Greatest distance of the heterozygote frequency from 2pq.
    conflicts
        Greatest share of opposite homozygotes between parent and offspring.
    duplicates
        Samples are one below this many differing calls per heterozygous call; 0 skips the search.
    """

    pedigree: Path | None = None
    genotypes: Path | None = None
    missing: Names = ()
    missing_genotype: Names = ()
    groups: Names = ()
    maternal_grandsires: bool = False

    id: str | None = None
    trait: Names = ()
    categories: Names = ()
    fixed: Names = ()
    covariate: Names = ()
    random: Names = ()
    weight: str | None = None
    sire_model: bool = False
    variance: Names = ()
    prior: Names = ()
    method: Method = Model.method
    seed: int = Model.seed
    approximate_sd: bool = False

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

    quality_control: bool = True
    call_rate: float = QualityLimits.call_rate
    animal_call_rate: float = QualityLimits.animal_call_rate
    maf: float = QualityLimits.maf
    hwe: float = QualityLimits.hwe
    conflicts: float = QualityLimits.conflicts
    duplicates: float = QualityLimits.duplicates

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """From Python's keywords, where one name may stand for a list and a mapping for NAME=VALUE."""
        types = {field.name: field.type for field in fields(cls)}
        if unknown := [name for name in given if name not in types]:
            raise InputError(f"{unknown[0]!r} is no option; the options are {', '.join(types)}")
        plain: dict[str, Any] = {
            name: _names(name, value) if types[name] == Names else value for name, value in given.items()
        }
        plain |= {name: str(plain[name]) for name in ("id", "weight") if plain.get(name) is not None}
        return cls(**plain)

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and low <= value <= high):
                raise InputError(f"{_flag(name)} must be a number from {low:g} to {high:g}, not {value!r}")
        if self.method not in get_args(Method):
            raise InputError(f"--method must be one of {', '.join(get_args(Method))}")

    @property
    def thresholds(self) -> QualityLimits | None:
        return self._part(QualityLimits) if self.quality_control else None

    @property
    def traits(self) -> tuple[Trait, ...]:
        return tuple(map(_trait, self.trait))

    @property
    def orders(self) -> dict[str, list[str]]:
        names = [trait.name for trait in self.traits if trait.kind != "linear"]
        return {
            name: text.split(",") for name, text in _assigned("categories", self.categories, names).items()
        }

    @property
    def variances(self) -> dict[str, Covariance]:
        given = _assigned("variance", self.variance, self._components)
        return {name: self._covariance("variance", text) for name, text in given.items()}

    def model(self) -> Model:
        """The model, once its parts are known to fit together."""
        if not self.id or not self.trait:
            raise InputError("name the column of animals with --id, and the trait with --trait")
        if len(self.trait) > 2:
            raise InputError("a model has one or two traits")
        terms = [*(trait.name for trait in self.traits), *self.fixed, *self.covariate]
        for names in ([*terms, self.id], [*terms, *self.random], [*terms, self.weight or ""]):
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"column {twice[0]!r} is in the model twice")
        if clash := {"genetic", "residual", "marker"} & set(self.random):
            raise InputError(f"a random column cannot be called {clash.pop()!r}; rename it")
        if self.method == "bayesa" and self.genotypes is None:
            raise InputError("--method bayesa needs --genotypes")
        if self.method == "ep" and self._part(Chains) != Chains():
            raise InputError(
                "chains, rounds, burn-in, thinning and effective size need --method mcmc or bayesa"
            )
        priors = {}
        for name, text in _assigned("prior", self.prior, self._components).items():
            df, colon, scale = text.partition(":")
            if not colon or len(degrees := _numbers("prior", df)) != 1:
                raise InputError(f"--prior {name}={text} must read {name}=DF:SCALE")
            priors[name] = Prior(degrees[0], self._covariance("prior", scale))
        return Model(
            id=self.id,
            traits=self.traits,
            fixed=self.fixed,
            covariates=self.covariate,
            random=self._random,
            weight=self.weight,
            sire_model=self.sire_model,
            variances=self.variances,
            priors=priors,
            genomic=self._part(Genomic),
            method=self.method,
            chains=self._part(Chains),
            seed=self.seed,
        )

    @property
    def _random(self) -> Names:
        """With the column of animals spelt as in `id`."""
        return tuple(self.id if self.id and n.casefold() == self.id.casefold() else n for n in self.random)

    @property
    def _components(self) -> list[str]:
        return ["genetic", "residual", *self._random, *["marker"] * (self.method == "bayesa")]

    def _part(self, kind: Any) -> Any:
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})

    def _covariance(self, option: str, text: str) -> Covariance:
        v = _numbers(option, text)
        if len(v) != (3 if len(self.trait) == 2 else 1):
            form = (
                "VAR1,COV,VAR2 for two traits" if len(self.trait) == 2 else "one number, with a decimal point"
            )
            raise InputError(f"--{option} needs {form}, not {text!r}")
        flat = option == "prior" and self.method == "bayesa" and not any(v)
        if not flat and (v[0] <= 0 or (len(v) == 3 and v[0] * v[2] <= v[1] ** 2)):
            raise InputError(f"--{option} {text} must be positive" + " definite" * (len(v) == 3))
        return v


_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["blend", "call_rate", "animal_call_rate", "hwe", "conflicts", "duplicates"], (0, 1)),
    **dict.fromkeys(["effective_size", "rounds", "thin", "max_rounds"], (1, 1e9)),
    **{"maf": (0, 0.5), "tau": (0.001, 10), "omega": (-10, 10), "chains": (1, 256)},
    **{"burn_in": (0, 1e9), "seed": (0, math.inf)},
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _names(option: str, value: Any) -> Names:
    def joined(item: Any) -> str:
        return (
            str(item) if isinstance(item, str) or not hasattr(item, "__iter__") else ",".join(map(str, item))
        )

    if isinstance(value, Mapping):
        if option == "prior":
            value = {k: v if isinstance(v, str) else ":".join(map(joined, v)) for k, v in value.items()}
        return tuple(
            f"{name}{':' if option == 'trait' else '='}{joined(item)}" for name, item in value.items()
        )
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return () if value is None else (str(value),)
    return tuple(map(str, value))


def _trait(text: str) -> Trait:
    name, colon, word = text.rpartition(":")
    for kind in get_args(Kind):
        if colon and word.lower() == kind:
            return Trait(name, kind)
    if colon:
        raise InputError(f"--trait {text}: after the last colon comes one of {', '.join(get_args(Kind))}")
    return Trait(text)


def _assigned(option: str, texts: Names, names: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.rpartition("=")
        matches = [known for known in names if known.casefold() == name.strip().casefold()]
        if not equals or not matches:
            raise InputError(
                f"--{option} {text} must read NAME=VALUE, where NAME is one of: {', '.join(names)}"
            )
        if found.setdefault(matches[0], value) != value:
            raise InputError(f"--{option} gives {matches[0]} twice")
    return found


def _numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = (math.nan,)
    if not all(abs(number) < 1e100 for number in numbers):
        raise InputError(f"--{option}: {text!r} is not a number")
    return numbers
