"""A model of a study: the options of `fit`, with defaults that suit the simulated data. Quick to import."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from simlib.errors import InputError
from simlib.models.spec import DAM, Model, Role
from simlib.options.declared import Options
from simlib.options.text import as_names, for_traits, parse_trait
from simlib.schemes.own_code import is_reference
from simlib.simulation.components import Components

SIMULATED = "simulated"  # as `variance`, holds each component at its true value
_COLUMNS = ("id", "generation", "sex", "sire", DAM, "litter", "herd")
_OF_FILES = (
    "map",
    "missing",
    "missing_genotype",
    "groups",
    "auto_groups",
    "maternal_grandsires",
    "categories",
    *(f"{role}_column" for role in ("animal", "sire", "dam", "foster")),
    "sex_chromosomes",
    "exclude_chromosome",
    "pedigree_depth",
    "keep_unrecorded",
    "phantom_dams",
    "blupf90_rules",
    "estimate",
)
_NAMES = [*(field.name for field in fields(Options) if field.name not in _OF_FILES), "function"]
_OF_FUNCTIONS = ("function", "trait", "genotypes", "pedigree")


@dataclass(frozen=True)
class StudyModel:
    """With a `function`, `model` says only which traits its EBV are of, and on what scale."""

    model: Model
    options: Options
    function: str | None
    is_held: bool

    @property
    def genotypes(self) -> bool:
        return self.options.genotypes is not None

    @property
    def pedigree(self) -> bool:
        return self.options.pedigree is not None

    @classmethod
    def of(
        cls, given: Mapping[str, Any], components: Components, defaults: Mapping[str, Any]
    ) -> "StudyModel":
        """Left out, the traits, their kinds, and the maternal and random terms are the simulated ones."""
        given = {name.replace("-", "_"): value for name, value in given.items()}
        _check_names(given)
        values = {"pedigree": True, "genotypes": False, "fixed": "generation", **defaults, **given}
        function, is_held = values.pop("function", None), str(values.get("variance")) == SIMULATED
        for source in ("pedigree", "genotypes"):
            if not isinstance(values[source], bool):
                raise InputError(f"{source} is true or false, since the simulation supplies the data")
            values[source] = source if values[source] else None
        if is_held:
            del values["variance"]
        values.setdefault("id", "sire" if values.get("sire_model") else "id")
        values.setdefault("trait", {name: trait.kind for name, trait in components.traits.items()})
        options = Options.of(_simulated_terms(values, components) | values)
        _check_columns(model := options.model(), components)
        if model.maternal and options.pedigree is None:
            raise InputError("a maternal effect needs the pedigree")
        return cls(model, options, function, is_held)

    def is_twin_of(self, other: "StudyModel") -> bool:
        """Whether this is the other, with genotypes added to its pedigree."""
        alike = (self.model, self.function, self.is_held) == (other.model, other.function, other.is_held)
        plain = not (self.options.metafounders or other.options.metafounders)
        return alike and plain and self.pedigree and other.pedigree and self.genotypes and not other.genotypes


def rivals(models: Mapping[str, StudyModel]) -> dict[str, str]:
    """For each genomic model that has one, the same model with the pedigree alone."""
    return {
        name: rival
        for name in models
        for rival in reversed([*models])
        if models[name].is_twin_of(models[rival])
    }


def _check_names(given: Mapping[str, Any]) -> None:
    for name in given:
        if name not in _NAMES:
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(name, _NAMES, 1))
            raise InputError(f"{name} is no option of a simulated study's model{hint}")
        if "function" in given and name not in _OF_FUNCTIONS:
            raise InputError(
                f"{name} would have no effect on a function, which takes {', '.join(_OF_FUNCTIONS[1:])}"
            )
    if "function" in given and not is_reference(given["function"]):
        raise InputError("function must read module:function")


def _simulated_terms(values: Mapping[str, Any], components: Components) -> dict[str, Any]:
    """The options maternal and random. A class that the model has as fixed is not random too."""
    names = [parse_trait(text).name for text in as_names("trait", values["trait"])]
    if unknown := [name for name in names if name not in components.traits]:
        raise InputError(
            f"trait: {unknown[0]} is none of the simulated traits {', '.join(components.traits)}"
        )
    fixed = [for_traits("fixed", text, names) for text in as_names("fixed", values["fixed"])]

    def term(column: str, share: str) -> list[str]:
        covered = [trait for name, traits in fixed if column in name.split(":") for trait in traits]
        own = [name for name in names if getattr(components.traits[name], share) and name not in covered]
        return [f"{column}@{','.join(own)}"] if own else []

    has_dams = values["pedigree"] and not values.get("sire_model")
    return {
        "maternal": term(DAM, "maternal") if has_dams else None,
        "random": term("litter", "litter") + term("herd", "herd"),
    }


def _check_columns(model: Model, components: Components) -> None:
    for trait in model.traits:
        simulated = components.traits[trait.name]
        if trait.kind != "linear" and not 2 <= len(simulated.category_shares) <= (
            2 if trait.kind == "binary" else 1e9
        ):
            raise InputError(
                f"trait: {trait.name} is simulated as {simulated.kind}, and cannot be {trait.kind}"
            )
    if model.id != ("sire" if model.sire_model else "id") or model.maternal not in (None, DAM):
        raise InputError("id is sire in a sire model and else id, and maternal is dam")
    used = [name for _, name in model.effects] + [
        model.weight,
        *(model.regression.columns if model.regression else ()),
    ]
    known = [*_COLUMNS, *components.traits]
    if unknown := [part for name in used if name for part in name.split(":") if part not in known]:
        raise InputError(f"the records have no column {unknown[0]}; they have {', '.join(known)}")


def has_term(model: Model, trait: int, columns: tuple[str, ...], roles: tuple[Role, ...]) -> bool:
    """Whether the trait has a class of any of these columns, alone or in an interaction."""
    effects = [
        (role, name) for role, name in model.effects if role in roles and {*name.split(":")} & {*columns}
    ]
    return any(trait in model.traits_of(*effect) for effect in effects)
