"""`check --export`: the model that `fit` would fit, in a form that BLUPF90 can run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from simlib.commands.own_data.load import Inputs
from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.io.blupf90.export import write_blupf90
from simlib.models.coding import parts_of, with_known_dam
from simlib.models.design import Design
from simlib.models.fitted import Fit
from simlib.models.parameters import Parameters
from simlib.models.spec import GROUPS, RESIDUAL
from simlib.models.stand_ins import with_stand_ins


def export(inputs: Inputs, folder: Path) -> None:
    """Where BLUPF90 could not estimate the variances as we do, it gets our estimates to hold."""
    dataset = inputs.dataset
    design = Design(dataset, with_stand_ins(dataset, inputs.model))
    _refuse_unwritten(dataset, design)
    model, thresholds = design.model, []
    if reason := _why_fitted(dataset, design):
        from simlib.models.engine import fit_dataset

        fit = fit_dataset(dataset, model, sd=False)
        model, thresholds = replace(fit.model, variances=fit.covariances, priors={}), thresholds_of(fit)
        inputs.log.notes.append(
            f"The model was fitted for the export, which holds its estimates: BLUPF90 {reason}."
        )
    write_blupf90(dataset, folder, model, thresholds)


def thresholds_of(fit: Fit) -> list[float]:
    """Those of the ordinal traits."""
    ordinal = [trait.name for trait in fit.model.traits if trait.kind == "ordinal"]
    rows = fit.effects[(fit.effects["effect"] == "threshold") & fit.effects["trait"].isin(ordinal)]
    return rows["estimate"].tolist()


def _why_fitted(dataset: Dataset, design: Design) -> str:
    model, parameters = design.model, Parameters(design)
    if not parameters.estimates_variances:
        return "needs the thresholds beside held variances" if len(parameters) else ""
    for name, matrix in parameters.values(parameters.start).covariances.items():
        is_liability = (
            np.diag([a in model.categorical for a in range(design.traits)]) if name == RESIDUAL else False
        )
        if (~parameters.blocks[name].is_free & (matrix != 0) & ~np.asarray(is_liability)).any():
            return "cannot hold some variances while it estimates others"
    if model.priors or model.pooled:
        return "does not have our priors"
    may_use_pedigree = dataset.genotypes is not None and design.pedigree.relates_animals
    if may_use_pedigree and model.genomic.variances_from != "joint":
        return "estimates variances only as --variances-from joint does"
    return ""


def _refuse_unwritten(dataset: Dataset, design: Design) -> None:
    model, pedigree, records = design.model, design.pedigree, design.records
    of_dams = [name for name in (*model.random, model.maternal) if name]
    lacks_dams = any(not with_known_dam(records, parts_of(name, records), model).all() for name in of_dams)
    dams = records.groupby(model.id)[model.maternal].nunique().max() if model.maternal else 1
    has_own_frequencies = dataset.genotypes is not None and model.genomic.frequencies == "base"
    as_blupf90 = "Say --blupf90-rules"
    for feature, is_asked, way_out in (
        ("BayesA", model.method == "bayesa", ""),
        ("metafounders", len(pedigree.gamma), ""),
        ("groups in a pedigree of maternal grandsires", pedigree.maternal_grandsires and pedigree.groups, ""),
        ("a maternal effect beside a random regression", model.maternal and model.regression, ""),
        ("several dams for one animal", dams > 1, ""),
        ("two ordinal traits", sum(trait.kind == "ordinal" for trait in model.traits) > 1, ""),
        ("a record without a dam's effect", lacks_dams, "Say --phantom-dams"),
        ("the merit of late unknown parents", len(pedigree.parent_generations), "Say --no-auto-groups"),
        ("a prior for small unknown-parent groups", GROUPS in (model.pooled or ()), as_blupf90),
        (
            "allele frequencies by unknown-parent group",
            has_own_frequencies and pedigree.groups,
            "Say --frequencies observed",
        ),
        (
            "stand-ins for survivors beside other effects of the animal",
            model.stand_ins and (model.genetic_width > 1 or model.id in model.random),
            as_blupf90,
        ),
    ):
        if is_asked:
            advice = f". {way_out}, for the nearest model that both can fit" * bool(way_out)
            raise InputError(f"a RENUMF90 parameter file has no way to say {feature}{advice}")
