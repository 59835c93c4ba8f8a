"""A RENUMF90 parameter file as our own options. docs/blupf90.md lists what each keyword becomes."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from simlib.errors import InputError
from simlib.io.blupf90.settings import asks_for_estimates, genomic_options
from simlib.io.blupf90.syntax import Entries, Entry, read_keywords
from simlib.models.spec import DAM, GENETIC, RESIDUAL

DEPTH = 3  # RENUMF90's default for PED_DEPTH
_OF_ANIMAL = ("OPTIONAL", "SNP_FILE", "UPG_TYPE", "(CO)VARIANCES_PE", "(CO)VARIANCES_MPE")


class ParameterFile:
    """The file's model.

    Attributes
    ----------
    options
        Keywords of `fit`. Columns go by their numbers.
    animal
        The keywords of the animal effect.
    numeric
        The classes that are `numer`, each with its EFFECT.
    """

    def __init__(self, path: Path, estimate: bool = False) -> None:
        self.keywords = file = read_keywords(path)
        self.is_estimated = estimate or asks_for_estimates(file)
        self.numeric: dict[str, Entry] = {}
        self._combined: dict[int, str] = {}
        for entry in file.combined:
            new, *parts = entry.columns(least=1)
            self._combined[new] = ":".join(map(self._class, parts)) or entry.refuse(
                "needs the columns to join"
            )
        self.traits = [
            self._plain(k, file.general["TRAITS"]) for k in file.general["TRAITS"].columns(least=1)
        ]
        self.categories = (
            file.options["cat"].columns(len(self.traits)) if "cat" in file.options else [0] * len(self.traits)
        )
        self._lists: dict[str, list[str]] = defaultdict(list)
        self.options: dict[str, Any] = {"records": file.file(file.general["DATAFILE"])}

        animals = [effect for effect in file.effects if _random_kind(effect) in ("animal", "sire")]
        if not animals:
            raise InputError(
                f"{path} has no EFFECT that is RANDOM animal, so there are no breeding values to find"
            )
        for other in animals[1:]:
            other["RANDOM"].lacking("for a second genetic effect")
        self.animal = animals[0]
        self._add_records()
        self._add_animal()
        for effect in file.effects:
            if _random_kind(effect) == "diagonal":
                self._add_diagonal(effect)
            elif effect is not self.animal:
                self._add_fixed(effect)
        self.options |= {name: tuple(values) for name, values in self._lists.items()}
        genomic = genomic_options(file, self.is_estimated)
        self.options |= genomic if "genotypes" in self.options else {}
        self.options |= {"auto_groups": False, "blupf90_rules": True}

    def _add_records(self) -> None:
        general, options = self.keywords.general, self.keywords.options
        kinds = [{0: "", 2: ":binary"}.get(count, ":ordinal") for count in self.categories]
        self.options["trait"] = tuple(name + kind for name, kind in zip(self.traits, kinds, strict=True))
        # The Gibbs samplers know only 0.
        declared = [f"{options['missing'].numbers(1)[0]:.15g}"] if "missing" in options else []
        self.options["missing"] = tuple(dict.fromkeys(declared + ["0"] * (any(kinds) or not declared)))
        if "WEIGHT(S)" in general and (weights := set(general["WEIGHT(S)"].numbers()) - {0}):
            entry = general["WEIGHT(S)"]
            if len(set(entry.numbers())) > 1 or any(kinds):
                entry.lacking("for a categorical trait" if len(weights) == 1 and any(kinds) else "by trait")
            self.options["weight"] = self._plain(entry.columns()[0], entry)
        residual = general["RESIDUAL_VARIANCE"]
        self._add_variance(RESIDUAL, residual.matrix(len(kinds)), residual, np.array(self.categories) > 0)

    def _add_animal(self) -> None:
        effect, t = self.animal, len(self.traits)
        columns = set(self._random_columns(effect))
        if 0 in columns:
            effect["EFFECT"].lacking("that leaves the animal out of a trait")
        self.options["id"] = id = self._plain(columns.pop(), effect["EFFECT"])
        self._add_pedigree()
        optional = [word.lower() for word in effect["OPTIONAL"].words] if "OPTIONAL" in effect else []
        if not set(optional) <= {"pe", "mat", "mpe"}:
            effect["OPTIONAL"].lacking()
        if curve := self._curve(effect, "RANDOM_REGRESSION"):
            if len(curve) == 1 or {"mat", "mpe"} & set(optional):
                effect["RANDOM_REGRESSION"].lacking(
                    "on one column" if len(curve) == 1 else "of a maternal effect"
                )
            self.options["regression"] = ",".join(curve)
        own = t * max(len(curve), 1)
        genetic, entry = self._matrix(effect, "(CO)VARIANCES", own + t * ("mat" in optional))
        # A trait that lacks an effect has zeros in the matrix.
        has = np.append(np.ones(own, bool), genetic[own:].any(axis=1))
        if has[own:].any():
            self.options["maternal"] = self._for(DAM, has[own:])
        self._add_variance(GENETIC, genetic[np.ix_(has, has)], entry)
        if "pe" in optional:
            self._add_random(id, *self._matrix(effect, "(CO)VARIANCES_PE", own))
        if "mpe" in optional:
            self._add_random(DAM, *self._matrix(effect, "(CO)VARIANCES_MPE", t))
        self.options |= {"phantom_dams": True} if {"mat", "mpe"} & set(optional) else {}

    def _add_pedigree(self) -> None:
        effect, file = self.animal, self.keywords
        if genotypes := effect.get("SNP_FILE") or file.options.get("snp_file"):
            self.options["genotypes"] = file.file(genotypes)
        if "FILE" not in effect:
            if not genotypes:
                effect["RANDOM"].refuse("needs a FILE or a SNP_FILE")
            return
        self.options["pedigree"] = file.file(effect["FILE"])
        positions = [*effect["FILE_POS"].columns(), 0, 0, 0] if "FILE_POS" in effect else [1, 2, 3, 0]
        if not all(positions[:3]):
            effect["FILE_POS"].refuse("needs the columns of animal, sire and dam")
        roles = zip(("animal", "sire", "dam", "foster"), positions, strict=False)
        self.options |= {f"{role}_column": str(position) for role, position in roles if position}
        if depth := effect["PED_DEPTH"].columns(1)[0] if "PED_DEPTH" in effect else DEPTH:
            self.options |= {
                "pedigree_depth": depth,
                "keep_unrecorded": "remove_all_missing" not in file.options,
            }
        if _random_kind(effect) == "sire":
            self.options |= {"sire_model": True, "maternal_grandsires": True}
        for name, known in (("INBREEDING", "pedigree"), ("UPG_TYPE", "in_pedigrees")):
            if name in effect and effect[name].word().lower() != known:
                effect[name].lacking()
        if "UPG_TYPE" in effect and genotypes and "exact_upg" not in file.options:
            effect["UPG_TYPE"].lacking("beside genotypes, without OPTION exact_upg,")

    def _add_diagonal(self, effect: Entries) -> None:
        columns, curve = self._random_columns(effect), self._curve(effect, "RANDOM_REGRESSION")
        name = self._class(max(columns))
        for keyword in (keyword for keyword in _OF_ANIMAL if keyword in effect):
            effect[keyword].lacking("under a diagonal effect")
        if ",".join(curve) != (self.options.get("regression", "") if name == self.options["id"] else ""):
            effect["RANDOM"].lacking("with a regression other than that of the animal's genetic effect")
        matrix, entry = self._matrix(effect, "(CO)VARIANCES", len(columns) * max(len(curve), 1))
        has = np.tile(np.array(columns) > 0, max(len(curve), 1))
        self._add_random(name, matrix * np.outer(has, has), entry)

    def _add_fixed(self, effect: Entries) -> None:
        entry, t = effect["EFFECT"], len(self.traits)
        for keyword in effect.keys() - {"EFFECT", "NESTED", "FIXED_REGRESSION", "RR_POSITION"}:
            effect[keyword].refuse("stands under an EFFECT that is not RANDOM")
        columns, curve = entry.columns(t), self._curve(effect, "FIXED_REGRESSION")
        if self._is_class(entry):
            if "NESTED" in effect:
                effect["NESTED"].refuse("belongs under a covariate")
            classes = [self._class(k) if k else "" for k in columns]
            rows = [[name and f"{x}:{name}" for name in classes] for x in curve] or [classes]
        else:
            if curve:
                effect["FIXED_REGRESSION"].refuse("belongs under a class")
            nests = effect["NESTED"].columns(t) if "NESTED" in effect else [0] * t
            slopes = [
                self._plain(k, entry) + (f":{self._class(n)}" if n else "") if k else ""
                for k, n in zip(columns, nests, strict=True)
            ]
            rows = [slopes]
        role = "fixed" if self._is_class(entry) and not curve else "covariate"
        for names in rows:
            self._lists[role] += [
                self._for(name, np.array(names) == name) for name in dict.fromkeys(names) if name
            ]

    def _add_random(self, name: str, matrix: np.ndarray, entry: Entry) -> None:
        has = np.diag(matrix).reshape(-1, len(self.traits)).sum(axis=0) != 0
        if has.any():
            rows = np.tile(has, len(matrix) // len(has))
            self._lists["random"].append(self._for(name, has))
            self._add_variance(name, matrix[np.ix_(rows, rows)], entry)

    def _add_variance(
        self, name: str, matrix: np.ndarray, entry: Entry, is_liability: np.ndarray | bool = False
    ) -> None:
        """In an estimation, a covariance of 0 stays 0, and a liability keeps its residual variance."""
        if not np.linalg.eigvalsh(matrix)[0] > 0:
            entry.refuse("must be positive definite" if len(matrix) > 1 else "must be positive")
        is_held = (matrix == 0) | (np.eye(len(matrix), dtype=bool) & is_liability) | (not self.is_estimated)
        upper = np.triu_indices(len(matrix))
        if is_held.any():
            texts = (
                f"{value:.15g}" if held else "NA"
                for value, held in zip(matrix[upper], is_held[upper], strict=True)
            )
            self._lists["variance"].append(f"{name}={','.join(texts)}")

    def _matrix(self, effect: Entries, keyword: str, width: int) -> tuple[np.ndarray, Entry]:
        if keyword in effect:
            return effect[keyword].matrix(width), effect[keyword]
        return np.where(np.eye(width), 1, 0.1), effect["RANDOM"]

    def _curve(self, effect: Entries, keyword: str) -> list[str]:
        """The columns that take the place of the plain effect."""
        if keyword not in effect:
            return effect["RR_POSITION"].refuse(f"needs {keyword}") if "RR_POSITION" in effect else []
        if effect[keyword].word().lower() != "data":
            effect[keyword].lacking()
        positions = effect.get("RR_POSITION") or effect[keyword].refuse("needs RR_POSITION")
        return [self._plain(k, positions) for k in positions.columns(least=1)]

    def _random_columns(self, effect: Entries) -> list[int]:
        entry = effect["EFFECT"]
        columns = entry.columns(len(self.traits))
        if not self._is_class(entry) or {"NESTED", "FIXED_REGRESSION"} & effect.keys():
            effect["RANDOM"].lacking("for a covariate")
        if len(set(columns) - {0}) != 1:
            entry.refuse("is random, so its traits must share one column")
        return columns

    def _is_class(self, entry: Entry) -> bool:
        columns = entry.columns(len(self.traits))
        kind, form = entry.word(len(columns)).lower(), "".join(entry.words[len(columns) + 1 :][:1]).lower()
        if kind not in ("cross", "cov"):
            entry.refuse(f"needs {len(columns)} columns, and then cross or cov")
        if kind == "cross" and not form.startswith("alph"):
            self.numeric |= {self._class(k): entry for k in columns if k}
        return kind == "cross"

    def _class(self, column: int) -> str:
        return self._combined.get(column, str(column))

    def _plain(self, column: int, entry: Entry) -> str:
        return entry.lacking("on a column that COMBINE makes") if column in self._combined else str(column)

    def _for(self, name: str, has: np.ndarray) -> str:
        return name if has.all() else f"{name}@{','.join(np.array(self.traits)[has])}"


def _random_kind(effect: Entries) -> str:
    if "RANDOM" not in effect:
        return ""
    word = effect["RANDOM"].word().lower()
    kind = "diagonal" if word.startswith("diag") else word
    return kind if kind in ("animal", "sire", "diagonal") else effect["RANDOM"].lacking()
