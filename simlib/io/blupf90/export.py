"""A data set as BLUPF90 input, with its RENUMF90 parameter file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.io.blupf90.genomic import BaseCentring, base_centring
from simlib.models.coding import classes_of, parts_of
from simlib.models.design import Design
from simlib.models.parameters import Parameters
from simlib.models.spec import GENETIC, RESIDUAL, Model
from simlib.models.terms import MATERNAL, Term, coefficients
from simlib.store import write_lines

BLUPF90_FILES = ("data.txt", "pedigree.txt", "genotypes.txt", "frequencies.txt", "renum.par")

# Fortran's list-directed input breaks at these, and RENUMF90 reads # as a comment.
_UNSAFE = re.compile(r"""[\s#,/;'"*]""")
_FIELD, _LINE, _FIELDS = 20, 800, 100  # RENUMF90's limits, unless an OPTION raises them
_START_CORRELATION = 0.01  # BLUPF90 would hold a covariance that starts at 0


def parent_codes(pedigree: Pedigree, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sires and dams by name: 0 is unknown, and the groups are -1, -2, ..."""
    codes = np.array([*ids, *(str(k) for k in range(-len(pedigree.groups), 1))], object)
    return codes[pedigree.sire], codes[pedigree.dam]


def write_blupf90(dataset: Dataset, folder: Path, model: Model, thresholds: Sequence[float] = ()) -> None:
    """Write BLUPF90_FILES, as far as the model needs them.

    The variances are held if the model gives them all, and are estimated otherwise. `thresholds` are those of
    an ordinal trait whose variances are held.
    """
    export, centring = _Export(Design(dataset, model)), base_centring(dataset, model)
    blocks = export.blocks(has_genotypes=dataset.genotypes is not None)
    data, pedigree = (
        list(map(" ".join, zip(*part, strict=True))) for part in (export.data.values(), export.pedigree())
    )
    options = export.options(thresholds) + _size_options(data, pedigree)
    if dataset.genotypes is not None:
        write_lines(folder / "genotypes.txt", _snp_lines(dataset.genotypes))
        options += _genomic_options(model, export.design.pedigree, centring)
    if centring:
        write_lines(
            folder / "frequencies.txt", (f"{k} {p:.12f}" for k, p in enumerate(centring.frequencies, 1))
        )
    legend = [
        f"# Column {k} of data.txt: {_UNSAFE.sub('_', name)}" for k, (_, name) in enumerate(export.data, 1)
    ]
    write_lines(folder / "data.txt", data)
    write_lines(folder / "pedigree.txt", pedigree)
    write_lines(folder / "renum.par", [*legend, *blocks, *(f"OPTION {option}" for option in options)])


class _Export:
    """`data` has the columns of data.txt, by what they are for and their names. `blocks` adds to them."""

    def __init__(self, design: Design) -> None:
        self.design, self.model, records = design, design.model, design.records
        self.ids = _words(design.pedigree.ids, "animals")
        self.parameters = Parameters(design)
        self.categories = [len(design.categories.get(name, ())) for name in self.model.trait_names]
        self.missing = 0 if any(self.categories) else -999  # the Gibbs samplers know only 0
        while self.missing and (design.y == self.missing).any():
            self.missing = 10 * self.missing - 9
        self.data: dict[tuple[str, str], Iterable[str]] = {}
        for name, column in records.items():
            if name in design.categories:
                self._add("given", name, (column.fillna(-1).astype(int) + 1).astype(str).tolist())
            elif name in self.model.trait_names:
                values = column.mask(column == self.missing, 1e-10)  # a true zero beside a categorical trait
                self._add(
                    "given", name, [str(self.missing) if np.isnan(y) else repr(y) for y in values.tolist()]
                )
            else:
                self._add(
                    "given",
                    name,
                    _words(column.astype(object).fillna("0").replace("", "0"), f"values of {name}"),
                )
        self._ones = self._add("made", "ones", ["1"] * len(records))

    def blocks(self, has_genotypes: bool) -> list[str]:
        design, model = self.design, self.model
        # With a categorical trait a weight counts records, and the design has them one by one.
        weight = str(self._given(model.weight)) if model.weight and not model.categorical else ""
        lines = [
            "DATAFILE",
            "data.txt",
            "TRAITS",
            " ".join(str(self._given(name)) for name in model.trait_names),
        ]
        lines += [
            "FIELDS_PASSED TO OUTPUT",
            "",
            "WEIGHT(S)",
            weight,
            "RESIDUAL_VARIANCE",
            *self._matrix(RESIDUAL),
        ]
        lines += self._fixed_blocks()
        for term in design.terms:
            if term.kind != "genetic" and term.name != model.id:
                traits = [column.trait for column in term.columns]
                lines += self._effect(self._add("term", term.name, self._levels(term)), traits, "cross alpha")
                lines += ["RANDOM", "diagonal", "(CO)VARIANCES", *self._matrix(term.name)]
        return lines + self._animal_blocks(has_genotypes)

    def pedigree(self) -> list[np.ndarray]:
        """The columns of pedigree.txt."""
        columns = [self.ids, *parent_codes(self.design.pedigree, self.ids)]
        return columns if (fosters := self._fosters()) is None else [*columns, fosters]

    def options(self, thresholds: Sequence[float]) -> list[str]:
        is_estimated = self.parameters.estimates_variances
        if not any(self.categories):
            return [f"missing {self.missing}", *["method VCE"] * is_estimated]
        options = [
            f"cat {' '.join(map(str, self.categories))}",
            "solution mean" if is_estimated else "fixed_var mean",
        ]
        # The sampler would put two thresholds at 0 and 1, which with held variances fixes the scale twice.
        return options + [f"thresholds {' '.join(f'{value:.8g}' for value in thresholds)}"] * bool(
            len(thresholds)
        )

    def _fixed_blocks(self) -> list[str]:
        design, model, lines = self.design, self.model, []
        with_mean = set(range(design.traits))
        for name in model.fixed:
            if traits := [a for a in model.traits_of("fixed", name) if not design.is_pooled(name, a)]:
                lines += self._effect(self._class(parts_of(name, design.records)), traits, "cross alpha")
                with_mean -= set(traits)
        lines += self._effect(self._ones, with_mean, "cross alpha") if with_mean else []
        for name in model.covariates:
            (covariate, *nest), traits = parts_of(name, design.records), model.traits_of("covariate", name)
            lines += self._effect(self._given(covariate), traits, "cov")
            lines += ["NESTED", self._effect(self._class(nest), traits, "alpha")[1]] if nest else []
        for term in design.terms:
            for column in (column for column in term.columns if (term.name, column.trait) in design.trends):
                for k, values in enumerate((column.incidence @ design.trends[term.name, column.trait]).T, 1):
                    name = f"trend {k} of {term.name} in {model.trait_names[column.trait]}"
                    lines += self._effect(
                        self._add("made", name, map(repr, values.tolist())), [column.trait], "cov"
                    )
        return lines

    def _animal_blocks(self, has_genotypes: bool) -> list[str]:
        design, model, pedigree = self.design, self.model, self.design.pedigree
        animals = self._given(model.id)
        if model.stand_ins:
            animals = self._add(
                "made", "animal or its stand-in", self.ids[design.genetic.columns[0].incidence.indices]
            )
        has_permanent = model.id in model.random
        optional = " ".join(["pe"] * has_permanent + ["mat"] * bool(model.maternal))
        lines = self._effect(animals, range(design.traits), "cross alpha")
        lines += [
            "RANDOM",
            "sire" if pedigree.maternal_grandsires else "animal",
            *["OPTIONAL", optional] * bool(optional),
        ]
        lines += ["FILE", "pedigree.txt", "FILE_POS", f"1 2 3 {0 if self._fosters() is None else 4} 0"]
        lines += ["SNP_FILE", "genotypes.txt"] * has_genotypes
        lines += [
            "PED_DEPTH",
            "0",
            *["UPG_TYPE", "in_pedigrees"] * bool(pedigree.groups),
            "INBREEDING",
            "pedigree",
        ]
        if model.regression:
            curve = coefficients(design.records, model).items()
            positions = [self._add("curve", name, map(repr, values.tolist())) for name, values in curve]
            lines += ["RANDOM_REGRESSION", "data", "RR_POSITION", " ".join(map(str, positions))]
        lines += ["(CO)VARIANCES", *self._matrix(GENETIC)]
        return lines + (["(CO)VARIANCES_PE", *self._matrix(model.id)] if has_permanent else [])

    def _fosters(self) -> np.ndarray | None:
        """Each animal's dam for the maternal effect, unless that is always the pedigree's."""
        design, dams = self.design, self.design.pedigree.dam.copy()
        for column in (column for column in design.genetic.columns if column.effect == MATERNAL):
            records, own = column.incidence.nonzero()
            dams[design.animals[records]] = own
        return (
            None if (dams == design.pedigree.dam).all() else np.where(dams >= 0, self.ids[dams.clip(0)], "0")
        )

    def _matrix(self, name: str) -> list[str]:
        """The held values, or a start. A trait that lacks the effect has zeros."""
        block, traits = self.parameters.blocks[name], self.design.traits
        own = self.parameters.values(self.parameters.start).covariances[name]
        sd = np.sqrt(np.diag(own))
        own = np.where(block.is_free & (own == 0), _START_CORRELATION * np.outer(sd, sd), own)
        effects = list(dict.fromkeys(block.effects))
        rows = np.array([effects.index(effect) for effect in block.effects]) * traits + block.traits
        matrix = np.zeros((len(effects) * traits,) * 2)
        matrix[np.ix_(rows, rows)] = (own + own.T) / 2
        return [" ".join(f"{value:.12g}" for value in row) for row in matrix]

    def _effect(self, position: int, traits: Iterable[int], kind: str) -> list[str]:
        return [
            "EFFECT",
            f"{' '.join(str(position * (a in set(traits))) for a in range(self.design.traits))} {kind}",
        ]

    def _levels(self, term: Term) -> np.ndarray:
        """A record whose dam is unknown gets one of its own, as in RENUMF90."""
        levels = np.array([f"unknown_{k}" for k in range(1, len(self.design.y) + 1)], object)
        names = _words(term.levels, f"levels of {term.name}")
        for records, own in (column.incidence.nonzero() for column in term.columns):
            levels[records] = names[own]
        return levels

    def _class(self, parts: list[str]) -> int:
        if len(parts) == 1:
            return self._given(parts[0])
        records = self.design.records
        codes, levels = classes_of(records, parts, records[parts].notna().all(axis=1).to_numpy())
        return self._add(
            "made", ":".join(parts), np.append(_words(levels, f"levels of {':'.join(parts)}"), "0")[codes]
        )

    def _given(self, name: str) -> int:
        return list(self.data).index(("given", name)) + 1

    def _add(self, purpose: str, name: str, cells: Iterable[str]) -> int:
        self.data[purpose, name] = cells
        return list(self.data).index((purpose, name)) + 1


def _genomic_options(model: Model, pedigree: Pedigree, centring: BaseCentring | None) -> list[str]:
    g = model.genomic
    if centring:
        options = ["whichfreq 0", "whichfreqScale 0", "FreqFile frequencies.txt", "tunedG 0"]
        options += [
            f"AlphaBeta {centring.alpha:.12g} {centring.beta:.12g}",
            f"GammaDelta 0 {centring.delta:.12g}",
        ]
    else:
        is_tuned = g.tune and (pedigree.relates_animals or g.blupf90_rules)
        options = [f"AlphaBeta {1 - g.blend:.12g} {g.blend:.12g}", f"tunedG {2 * is_tuned}"]
    return [
        *options,
        f"TauOmega {g.tau:.12g} {g.omega:.12g}",
        "no_quality_control",
        *["exact_upg"] * bool(pedigree.groups),
    ]


def _size_options(data: list[str], pedigree: list[str]) -> list[str]:
    """RENUMF90 cuts what is longer than its limits, so that two animals could become one."""
    lines = [line.encode() for line in (*data, *pedigree)]
    sizes = {
        "alpha_size": (max(max(map(len, line.split())) for line in lines), _FIELD),
        "max_string_readline": (max(map(len, lines)), _LINE),
        "max_field_readline": (len(lines[0].split()), _FIELDS),
    }
    return [f"{name} {size + 1}" for name, (size, default) in sizes.items() if size >= default]


def _words(names: Iterable[object], what: str) -> np.ndarray:
    codes, levels = pd.factorize(np.array([str(name) for name in names], object))
    words = pd.Index([_UNSAFE.sub("_", level) for level in levels], object)
    if words.has_duplicates:
        clash = levels[words == words[words.duplicated()][0]]
        raise InputError(f"BLUPF90 could not tell the {what} {clash[0]!r} and {clash[1]!r} apart; rename one")
    return words.to_numpy()[codes]


def _snp_lines(genotypes: Genotypes) -> Iterable[str]:
    ids, digits = _words(genotypes.ids, "animals"), np.frombuffer(b"0125", np.uint8)
    width = max(len(name.encode()) for name in ids)
    for start in range(0, len(ids), 256):
        block = slice(start, start + 256)
        for name, row in zip(ids[block], digits[genotypes.counts(block)], strict=True):
            yield (name.encode().ljust(width + 1) + row.tobytes()).decode()
