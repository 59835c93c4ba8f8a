"""A data set as BLUPF90 input, with its RENUMF90 parameter file."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.models.design import animals_of
from simlib.models.parameters import symmetric
from simlib.models.spec import Model, Role, Trait
from simlib.store import atomic

BLUPF90_FILES = ("data.txt", "pedigree.txt", "genotypes.txt", "renum.par")

# Fortran's list-directed input breaks at these, and RENUMF90 reads # as a comment.
_UNSAFE = re.compile(r"""[\s#,/;'"*]""")


def parent_codes(pedigree: Pedigree, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sires and dams by name: 0 is unknown, and the groups are -1, -2, ..."""
    codes = np.array([*ids, *(str(k) for k in range(-len(pedigree.groups), 1))], object)
    return codes[pedigree.sire], codes[pedigree.dam]


def write_blupf90(dataset: Dataset, folder: Path, model: Model | None = None) -> None:
    """Write data.txt, pedigree.txt, genotypes.txt and renum.par.

    Without a model, the first column is the animal, the traits are the categorical columns (or else the
    last one), and the only fixed effect is the mean.
    """
    records, genotypes = dataset.records, dataset.genotypes
    if model is None:
        traits = tuple(Trait(name) for name in dataset.categories or records.columns[-1:])
        model = Model(records.columns[0], traits)
    _refuse_unwritten(dataset, model)
    if model.weight and dataset.categories:  # here a weight counts records; to BLUPF90 it would not
        rows = np.repeat(np.arange(len(records)), records[model.weight].to_numpy(int))
        records, model = records.iloc[rows], replace(model, weight=None)
        dataset = replace(dataset, records=records)
    pedigree = animals_of(dataset, model)
    if pedigree.maternal_grandsires and pedigree.groups:
        raise InputError("BLUPF90 has no unknown-parent groups for a pedigree of maternal grandsires")
    ids = _words(pedigree.ids, "animals")
    missing = -999
    while records[[trait.name for trait in model.traits]].eq(missing).any(axis=None):
        missing = 10 * missing - 9
    if dataset.categories:
        missing = 0  # the only code that the Gibbs programs know for a categorical trait
    data = _data(dataset, model, missing)

    _write_lines(folder / "data.txt", map(" ".join, zip(*data.values(), strict=True)))
    _write_lines(folder / "pedigree.txt", map(" ".join, zip(ids, *parent_codes(pedigree, ids), strict=True)))
    if genotypes is not None:
        _write_lines(folder / "genotypes.txt", _snp_lines(genotypes))
    _write_lines(folder / "renum.par", _parameters(dataset, pedigree, model, list(data), missing))


def _refuse_unwritten(dataset: Dataset, model: Model) -> None:
    lacking = {
        "a maternal effect": model.maternal,
        "a random regression": model.regression,
        "metafounders": dataset.pedigree is not None and len(dataset.pedigree.gamma),
        "an interaction, or the pedigree's dams": any(
            name not in dataset.records for _, name in model.effects
        ),
        "variances that are held in part": any(np.isnan(given).any() for given in model.variances.values()),
        "a random effect for some traits only": any(role == "random" for role, _ in model.only),
    }
    for feature, asked in lacking.items():
        if asked:
            raise InputError(f"the export to BLUPF90 cannot write {feature}")


def _words(names: Iterable[object], what: str) -> np.ndarray:
    codes, levels = pd.factorize(np.array([str(name) for name in names], object))
    words = pd.Index([_UNSAFE.sub("_", level) for level in levels], object)
    if words.has_duplicates:
        clash = levels[words == words[words.duplicated()][0]]
        raise InputError(f"BLUPF90 could not tell the {what} {clash[0]!r} and {clash[1]!r} apart; rename one")
    return words.to_numpy()[codes]


def _data(dataset: Dataset, model: Model, missing: int) -> dict[str | None, Iterable[str]]:
    """The columns of data.txt. The last, None, is all ones for the mean."""
    records, traits = dataset.records, [trait.name for trait in model.traits]
    data: dict[str | None, Iterable[str]] = {}
    for name in records.columns:
        column = records[name]
        if name in dataset.categories:
            data[name] = (column.fillna(-1).astype(int) + 1).astype(str).tolist()
        elif name in traits:
            column = column.mask(column == missing, 1e-10)  # a true zero beside a categorical trait
            data[name] = [str(missing) if np.isnan(value) else repr(value) for value in column.tolist()]
        else:
            data[name] = _words(column.astype(object).fillna("0").replace("", "0"), f"values of {name}")
    return data | {None: ["1"] * len(records)}


def _snp_lines(genotypes: Genotypes) -> Iterable[str]:
    ids, digits = _words(genotypes.ids, "animals"), np.frombuffer(b"0125", np.uint8)
    width = max(len(name.encode()) for name in ids)
    for start in range(0, len(ids), 256):
        block = slice(start, start + 256)
        for name, row in zip(ids[block], digits[genotypes.counts(block)], strict=True):
            yield (name.encode().ljust(width + 1) + row.tobytes()).decode()


def _parameters(
    dataset: Dataset, pedigree: Pedigree, model: Model, columns: list[str | None], missing: int
) -> list[str]:
    traits = [trait.name for trait in model.traits]
    categories = [len(dataset.categories.get(name, ())) for name in traits]
    scale = [
        1.0 if count else dataset.records[name].var() for name, count in zip(traits, categories, strict=True)
    ]

    def effect(name: str | None, kind: str, role: Role = "random") -> list[str]:
        own = model.traits_of(role, name or "")
        places = [str(columns.index(name) + 1 if a in own else 0) for a in range(len(traits))]
        return ["EFFECT", f"{' '.join(places)} {kind}"]

    def covariance(component: str, share: float) -> list[str]:
        """The given values, or a start for the estimation. BLUPF90 would hold a covariance of 0."""
        sd = np.sqrt(
            [
                1.0 if count and component == "residual" else share * v
                for v, count in zip(scale, categories, strict=True)
            ]
        )
        matrix = np.outer(sd, sd) * np.where(np.eye(len(sd)), 1, 0.01)
        if component in model.variances:
            matrix = symmetric(model.variances[component], len(traits), f"variance {component!r}")
        return [" ".join(f"{value:.10g}" for value in row) for row in matrix]

    legend = ", ".join(f"{k} {_UNSAFE.sub('_', name or 'ones')}" for k, name in enumerate(columns, 1))
    lines = [f"# Columns of data.txt: {legend}", "DATAFILE", "data.txt"]
    lines += [
        "TRAITS",
        " ".join(str(columns.index(name) + 1) for name in traits),
        "FIELDS_PASSED TO OUTPUT",
        "",
    ]
    lines += ["WEIGHT(S)", str(columns.index(model.weight) + 1) if model.weight else ""]
    lines += ["RESIDUAL_VARIANCE", *covariance("residual", 0.7)]
    for name in model.fixed:
        lines += effect(name, "cross alpha", "fixed")
    if len({a for name in model.fixed for a in model.traits_of("fixed", name)}) < len(traits):
        lines += effect(None, "cross alpha")
    for name in model.covariates:
        lines += effect(name, "cov", "covariate")
    for name in model.random:
        lines += [*effect(name, "cross alpha"), "RANDOM", "diagonal", "(CO)VARIANCES", *covariance(name, 0.1)]
    lines += [
        *effect(model.id, "cross alpha"),
        "RANDOM",
        "sire" if pedigree.maternal_grandsires else "animal",
    ]
    lines += ["FILE", "pedigree.txt", "FILE_POS", "1 2 3 0 0"]
    lines += ["SNP_FILE", "genotypes.txt"] if dataset.genotypes is not None else []
    lines += ["PED_DEPTH", "0"]
    lines += ["UPG_TYPE", "in_pedigrees"] if pedigree.groups else []
    lines += ["INBREEDING", "pedigree"]
    lines += ["(CO)VARIANCES", *covariance("genetic", 0.05 if model.sire_model else 0.2)]

    options = [f"cat {' '.join(map(str, categories))}" if any(categories) else f"missing {missing}"]
    components = ["genetic", *model.random, *([] if all(categories) else ["residual"])]
    if any(categories) and all(name in model.variances for name in components):
        options.append("fixed_var mean")
    if dataset.genotypes is not None:
        g = model.genomic
        options += [
            f"AlphaBeta {1 - g.blend:g} {g.blend:g}",
            f"tunedG {2 if g.tune and not pedigree.founders.all() else 0}",
        ]
        options += [f"TauOmega {g.tau:g} {g.omega:g}", "no_quality_control"]
    return lines + [f"OPTION {option}" for option in options]


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
