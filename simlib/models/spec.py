"""What a user asks to be fitted. Plain values only, so this module is quick to import."""

from dataclasses import dataclass, field
from typing import Literal

from simlib.errors import InputError

Kind = Literal["linear", "binary", "ordinal"]
Method = Literal["ep", "mcmc", "bayesa"]
Role = Literal["fixed", "covariate", "random", "maternal"]
Frequencies = Literal["base", "observed"]
VarianceSource = Literal["auto", "joint", "pedigree"]

# The upper triangle of a covariance matrix, row by row. NaN marks an entry that is to be estimated.
Covariance = tuple[float, ...]

# Variance components that are no column of the records.
GENETIC, RESIDUAL, MARKER, GROUPS = "genetic", "residual", "marker", "unknown_parent_group"
DAM = "dam"  # as a column, the pedigree's dam unless the records have their own
INDEX = "index"  # the selection index, where the tables name a trait
MOST_CATEGORICAL = 8  # a record's probability is an integral over all but one of its liabilities


def in_words(column: str) -> str:
    """A column in a sentence, where a bare number would read as a value."""
    return f"column {column}" if column.isdecimal() else column


def pooled_name(name: str, random: tuple[str, ...]) -> str:
    """The variance component of a pooled fixed class. The class may be random in other traits."""
    return f"{name}_fixed" if name in random else name


def cluster_name(pooled: str) -> str:
    """The variance component of the clusters of a pooled class's levels."""
    return f"{pooled}_cluster"


@dataclass(frozen=True)
class Trait:
    """A column of the records, and how it is modelled."""

    name: str
    kind: Kind = "linear"

    @property
    def is_categorical(self) -> bool:
        return self.kind != "linear"


@dataclass(frozen=True)
class Regression:
    """Random regression on a covariate: a straight line, or its Legendre polynomials up to `order`.

    The polynomials run from -1 to 1 over `span`, which is the range in the records unless it is given.
    With `others`, it is on all these columns as they stand, and has no intercept of its own.
    """

    column: str
    order: int | None = None
    span: tuple[float, float] | None = None
    others: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, *self.others


@dataclass(frozen=True)
class Prior:
    """Scaled inverse chi-square, or inverse Wishart for a matrix, with sum of squares df * scale."""

    df: float
    scale: Covariance


@dataclass(frozen=True)
class Genomic:
    """How G enters H, and what the variances are estimated from.

    BLUPF90 and the papers use "observed" frequencies and "joint" variances. Only such a G is tuned,
    and only by `blupf90_rules` if no pedigree relates the animals.
    """

    frequencies: Frequencies = "base"
    variances_from: VarianceSource = "auto"
    blend: float = 0.05
    tune: bool = True
    tau: float = 1.0
    omega: float = 1.0
    blupf90_rules: bool = False


@dataclass(frozen=True)
class Chains:
    """How long to sample.

    With `rounds` (per chain, burn-in included) the length is fixed. Otherwise sampling goes on until
    the breeding values and every variance reach `effective_size`, or fails at `max_rounds`.
    """

    chains: int | None = None  # None: the sampler's own choice
    effective_size: int = 400
    rounds: int | None = None
    burn_in: int | None = None  # None: the sampler's own choice
    thin: int = 1
    max_rounds: int = 200_000


@dataclass(frozen=True)
class Model:
    """A mixed model for any number of traits.

    Attributes
    ----------
    fixed, covariates, random
        Columns of the records. A name such as "herd:year" that is no column is an interaction; among the
        covariates it is a slope on the first column for each level of the others.
    maternal
        The column of dams that have a maternal genetic effect.
    only
        The traits of each effect that does not apply to all, by its role and name.
    variances, priors
        By component: "genetic", "residual", a random or pooled class, or "marker" for BayesA. Variances
        that are given are held, and the rest are estimated.
    pooled
        The fixed classes, and perhaps GROUPS, whose levels share a prior in the categorical traits.
        None leaves that to the size of the levels, and `clustered` to the records.
    clustered
        The pooled classes whose prior also has an effect for each cluster of related levels.
    stand_ins
        The traits in which a genotyped animal's record goes to a stand-in. None leaves that to the data.
    index
        The weight of each trait in a selection index.
    """

    id: str
    traits: tuple[Trait, ...]
    fixed: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    random: tuple[str, ...] = ()
    weight: str | None = None
    sire_model: bool = False
    variances: dict[str, Covariance] = field(default_factory=dict)
    priors: dict[str, Prior] = field(default_factory=dict)
    genomic: Genomic = Genomic()
    method: Method = "ep"
    chains: Chains = Chains()
    seed: int = 1
    maternal: str | None = None
    regression: Regression | None = None
    only: dict[tuple[Role, str], tuple[str, ...]] = field(default_factory=dict)
    pooled: tuple[str, ...] | None = None
    clustered: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] | None = None
    index: dict[str, float] = field(default_factory=dict)

    @property
    def trait_names(self) -> list[str]:
        return [trait.name for trait in self.traits]

    @property
    def categorical(self) -> list[int]:
        """The numbers of the binary and ordinal traits."""
        return [a for a, trait in enumerate(self.traits) if trait.is_categorical]

    @property
    def breeding_factor(self) -> int:
        """A breeding value is twice a sire effect."""
        return 2 if self.sire_model else 1

    @property
    def effects(self) -> list[tuple[Role, str]]:
        """Every effect that names a column, with its role."""
        roles: dict[Role, tuple[str, ...]] = {
            "fixed": self.fixed,
            "covariate": self.covariates,
            "random": self.random,
            "maternal": (self.maternal,) if self.maternal else (),
        }
        return [(role, name) for role, names in roles.items() for name in names]

    @property
    def coefficients(self) -> int:
        """How many values of its own an animal has for one trait."""
        return 1 + (self.regression.order or len(self.regression.others) or 1) if self.regression else 1

    @property
    def genetic_width(self) -> int:
        """How many genetic values an animal has."""
        maternal = len(self.traits_of("maternal", self.maternal)) if self.maternal else 0
        return self.coefficients * len(self.traits) + maternal

    def traits_of(self, role: Role, name: str) -> list[int]:
        """The numbers of the traits that have this effect."""
        chosen = self.only.get((role, name), self.trait_names)
        return [a for a, trait in enumerate(self.traits) if trait.name in chosen]

    def check(self) -> None:
        """Refuse a model whose parts do not fit together."""
        if not self.traits:
            raise InputError("a model needs a trait")
        if len(self.categorical) > MOST_CATEGORICAL:
            raise InputError(f"a model has at most {MOST_CATEGORICAL} binary or ordinal traits")
        self._refuse_repeated_columns()
        reserved = {GENETIC, RESIDUAL, MARKER, GROUPS, "heritability"}
        if clash := (reserved | ({"maternal"} if self.maternal else set())) & set(self.random):
            raise InputError(f"a random column cannot be called {clash.pop()!r}; rename it")
        if self.maternal and self.sire_model:
            raise InputError("--maternal needs an animal model, since a sire model has no dams")
        if unknown := [name for name in self.index if name not in self.trait_names]:
            raise InputError(f"the index weighs {unknown[0]!r}, which is no trait of this model")
        if self.index and (INDEX in self.trait_names or not any(self.index.values())):
            raise InputError(f"an index needs a weight other than 0, and no trait that is called {INDEX!r}")
        if self.method == "bayesa":
            self._check_bayesa()

    def _refuse_repeated_columns(self) -> None:
        for a in range(len(self.traits)):
            own = [(role, name) for role, name in self.effects if a in self.traits_of(role, name)]
            names = [*self.trait_names, *(name for role, name in own if role in ("fixed", "covariate"))]
            random = [name for role, name in own if role == "random"]
            for together in ([*names, self.id], [*names, *random], [*names, self.weight or ""]):
                if twice := [name for name in together if together.count(name) > 1]:
                    raise InputError(f"column {twice[0]!r} is in the model twice")

    def _check_bayesa(self) -> None:
        lacking = {
            "more than two traits": len(self.traits) > 2,
            "an ordinal trait": any(trait.kind == "ordinal" for trait in self.traits),
            "two binary traits": len(self.categorical) > 1,
            "a maternal effect": self.maternal is not None,
            "a random regression": self.regression is not None,
            "a random effect for some traits only": any(
                len(self.traits_of("random", name)) < len(self.traits) for name in self.random
            ),
        }
        for feature, asked in lacking.items():
            if asked:
                raise InputError(f"BayesA cannot fit {feature}; --method ep and --method mcmc can")
