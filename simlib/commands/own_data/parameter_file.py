"""A RENUMF90 parameter file in place of the records, the data options and the model."""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from simlib.commands.own_data.load import Inputs
from simlib.commands.own_data.verb_options import CheckOptions, FitOptions, ValidateOptions
from simlib.errors import InputError, some
from simlib.io.blupf90.genomic import base_centring
from simlib.io.blupf90.parameters import ParameterFile
from simlib.io.blupf90.settings import has_own_frequencies
from simlib.io.blupf90.syntax import is_parameter_file
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import Layout, read_columns
from simlib.io.tables.sheets import open_sheet
from simlib.models.coding import parts_of
from simlib.options.declared import Options
from simlib.options.text import flag

VerbOptions = TypeVar("VerbOptions", CheckOptions, FitOptions, ValidateOptions)
_SAME_THRESHOLD, _SAME_FREQUENCY = 0.01, 1e-4


def expanded(options: VerbOptions) -> tuple[VerbOptions, ParameterFile | None]:
    """The file's options, if the records are such a file. The user's own take their place."""
    if not is_parameter_file(options.records):
        if options.estimate:
            raise InputError("--estimate needs a RENUMF90 parameter file; otherwise leave out --variance")
        return options, None
    file = ParameterFile(Path(str(options.records)), options.estimate)
    given: dict[str, Any] = {name: getattr(options, name) for name in _changed(options, type(options))} | {
        "estimate": False
    }
    given.pop("records", None)
    variances: tuple[str, ...] = given.get("variance", ())
    named = {text.rpartition("=")[0].casefold() for text in variances}
    kept: list[str] = [
        text for text in file.options.get("variance", ()) if text.rpartition("=")[0] not in named
    ]
    return type(options).of(file.options | given | {"variance": (*kept, *variances)}), file


def confirm(file: ParameterFile | None, options: Any, inputs: Inputs) -> None:
    """Refuse what only the data show to differ from BLUPF90's model, and note the model as our options."""
    if file is None:
        return
    general, dataset = file.keywords.general, inputs.dataset
    if "SKIP_HEADER" in general and inputs.lines[0] <= general["SKIP_HEADER"].columns(1)[0]:
        general["SKIP_HEADER"].refuse(
            f"skips line {inputs.lines[0]}, which reads as a record. Take it out of the data"
        )
    if dataset.pedigree and dataset.pedigree.groups and "UPG_TYPE" not in file.animal and not options.groups:
        file.animal["RANDOM"].refuse(
            f"has no UPG_TYPE, but its pedigree has the groups {some(dataset.pedigree.groups)}"
        )
    for name, count in zip(file.traits, file.categories, strict=True):
        if count and len(found := dataset.categories.get(name, range(count))) != count:
            file.keywords.options["cat"].refuse(
                f"gives column {name} {count} categories, but it has {some(found)}"
            )
    _confirm_means(file, inputs)
    if has_own_frequencies(file.keywords) and dataset.genotypes is not None:
        _confirm_frequencies(file, inputs)
    if "thresholds" in file.keywords.options:
        _confirm_thresholds(file, inputs)
    elif max(file.categories) > 2:
        inputs.log.notes.append(
            "The residual variance sets an ordinal trait's scale here; in BLUPF90 two thresholds do."
        )
    words = [str(options.records), *_as_words(options)]
    inputs.log.notes.append(f"{file.keywords.path} stands for: {shlex.join(words)}")
    if not file.is_estimated:
        inputs.log.notes.append("The file's variances are held. To estimate them, say --estimate.")


def _changed(options: Any, kind: Any) -> list[str]:
    def is_default(value: Any, default: Any) -> bool:
        return value is None if default is None else not isinstance(value, pd.DataFrame) and value == default

    return [
        field.name for field in fields(kind) if not is_default(getattr(options, field.name), field.default)
    ]


def _as_words(options: Options) -> list[str]:
    words = []
    for name in _changed(options, Options):
        value = getattr(options, name)
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
            continue
        for item in value if isinstance(value, tuple | list) else [value]:
            text = "FRAME" if isinstance(item, pd.DataFrame) else str(item)
            words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return words


def _confirm_means(file: ParameterFile, inputs: Inputs) -> None:
    """BLUPF90 adds no mean, and leaves a `numer` class out of a record that has a 0 there."""
    model, records = inputs.model, inputs.dataset.records
    for a, trait in enumerate(model.trait_names):
        own = records[records[trait].notna()]
        effects = [(role, name) for role, name in model.effects if a in model.traits_of(role, name)]
        partial = [
            name
            for _, name in effects
            if name in file.numeric and name in own and own[name].isin([0, "0"]).any()
        ]
        constant = [own[parts_of(name, own)[0]].unique() for role, name in effects if role == "covariate"]
        has_mean = any(role == "fixed" and name not in partial for role, name in effects) or any(
            len(found) == 1 and found[0] for found in constant
        )
        for name in (name for name in partial if ("random", name) in effects or not has_mean):
            file.numeric[name].lacking(f"that is numer, with a 0 in column {name},")
        if not has_mean:
            file.keywords.general["TRAITS"].refuse(
                f"has column {trait}, to which no EFFECT gives a mean. A mean is always fitted here: "
                "add a column of ones"
            )


def _confirm_frequencies(file: ParameterFile, inputs: Inputs) -> None:
    """Frequencies from a file can stand only if they are the base population's, as in our export."""
    options, pedigree = file.keywords.options, inputs.dataset.pedigree
    ours = None if pedigree and pedigree.groups else base_centring(inputs.dataset, inputs.model)
    if ours and {"freqfile", "alphabeta", "gammadelta", "tunedg", "whichfreqscale"} <= options.keys():
        sheet = open_sheet(file.keywords.file(options["freqfile"]), "allele frequencies")
        given = values.numbers(
            read_columns(sheet, Layout(sheet.head[0], False, {"frequency": 1}), Log())["frequency"]
        )
        settings = [
            x
            for name in ("alphabeta", "gammadelta", "tunedg", "whichfreqscale")
            for x in options[name].numbers()
        ]
        theirs = [*given, *settings]
        expected = [*ours.frequencies, ours.alpha, ours.beta, 0, ours.delta, 0, 0]
        if len(theirs) == len(expected) and np.allclose(theirs, expected, rtol=0, atol=_SAME_FREQUENCY):
            return
    options["whichfreq"].refuse(
        "0 is not supported. Take it out; --frequencies base then centres G on the base population"
    )


def _confirm_thresholds(file: ParameterFile, inputs: Inputs) -> None:
    """Thresholds are always estimated here, so the file's can stand only if they are those estimates."""
    from simlib.commands.own_data.export import thresholds_of
    from simlib.models.engine import fit_dataset

    option = file.keywords.options["thresholds"]
    ours = thresholds_of(fit_dataset(inputs.dataset, inputs.model, sd=False))
    if len(ours) != len(option.numbers()) or not np.allclose(
        option.numbers(), ours, rtol=0, atol=_SAME_THRESHOLD
    ):
        option.refuse("cannot be held here. Take it out, and the thresholds are estimated")
