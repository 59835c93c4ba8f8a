"""A study's models on its simulated data, through the engine and the checks that users' data go through."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError, OwnCodeError, some
from simlib.io.export import pedigree_table
from simlib.io.quality import control_quality
from simlib.models.base_populations import with_base_populations
from simlib.models.design import animals_of
from simlib.models.engine import fit_dataset
from simlib.models.spec import INDEX, Model
from simlib.schemes import own_code
from simlib.schemes.model_options import StudyModel, rivals
from simlib.schemes.scales import simulated_variances
from simlib.simulation.components import Components
from simlib.simulation.trait_design import MATERNAL_SUFFIX
from simlib.validation.evaluation import Evaluation, Split, evaluate, evaluate_models, from_solutions


def breeding_values(chosen: StudyModel, dataset: Dataset, components: Components) -> pd.DataFrame:
    """By animal: a column for each trait, for the index, and for each maternal effect."""
    data, model = _prepared(chosen, dataset, components)
    if chosen.function:
        return _own_ebv(chosen, data)
    fit, ids = fit_dataset(data, model, sd=False), pd.Index(animals_of(data, model).ids, name="id")
    table = pd.DataFrame(fit.ebv, ids, [*model.trait_names, INDEX][: fit.ebv.shape[1]])
    for name, rows in fit.breeding_values.query("effect == 'maternal'").groupby("trait", sort=False):
        table[f"{name}{MATERNAL_SUFFIX}"] = rows.set_index("id")["ebv"]
    return table


def validated(
    models: Mapping[str, StudyModel],
    dataset: Dataset,
    components: Components,
    checkpoints: Path | None = None,
) -> list[Evaluation]:
    """Each model's traits, on the whole data and without the last generation's records."""
    generation = dataset.records["generation"]
    last, found, paired = generation.max(), dict[str, list[Evaluation]](), rivals(models)
    young = dataset.records["id"][generation == last].to_numpy(object)
    for name in dict.fromkeys([*paired, *models]):  # a pair shares the pedigree's variances
        if name in found:
            continue
        chosen, (data, model) = models[name], _prepared(models[name], dataset, components)
        state = checkpoints and checkpoints.with_name(f"{checkpoints.name}{[*models].index(name)}-")
        focal = young[pd.Index(young).isin(animals_of(data, model).ids)]
        split = Split((data.records["generation"] == last).to_numpy(), focal)
        if chosen.function:
            found[name] = _own_evaluations(chosen, data, split)
        elif name in paired:
            found[paired[name]], found[name] = (
                each.evaluations for each in evaluate_models(data, model, split, state)
            )
        else:
            found[name] = evaluate(
                data, model, split, checkpoint=state and state.with_name(f"{state.name}.npz")
            ).evaluations
    return [replace(evaluation, name=name) for name in models for evaluation in found[name]]


def _prepared(chosen: StudyModel, dataset: Dataset, components: Components) -> tuple[Dataset, Model]:
    """A function gets all records, and the genotypes before quality control."""
    model, options, records = chosen.model, chosen.options, dataset.records
    pedigree = dataset.pedigree if chosen.pedigree else None
    genotypes = dataset.genotypes if chosen.genotypes else None
    if chosen.function:
        return replace(dataset, pedigree=pedigree, genotypes=genotypes), model
    for trait in model.traits:
        if records[trait.name].nunique() < 2:
            raise InputError(f"{trait.name} cannot be evaluated, since it has no records that differ")
    explaining = [part for _, name in model.effects for part in name.split(":") if part in components.traits]
    records = (
        records.dropna(how="all", subset=model.trait_names).dropna(subset=explaining).reset_index(drop=True)
    )
    if genotypes is not None and (limits := options.quality_limits):
        try:
            genotypes = control_quality(genotypes, pedigree, limits)[0]
        except InputError as error:
            cause = str(error).partition(". ")[0]
            raise InputError(f"{cause}. Raise genome.snps or history.sizes, or lower fit.maf") from None
    if pedigree is not None and options.metafounders:
        pedigree = with_base_populations(pedigree, genotypes, options.gamma_entries)[0]
    if chosen.is_held:
        model = replace(model, variances=simulated_variances(model, components, records))
    categories = {
        trait.name: dataset.categories[trait.name] for trait in model.traits if trait.is_categorical
    }
    return Dataset(records, pedigree, genotypes, categories), model


def _own_ebv(chosen: StudyModel, data: Dataset) -> pd.DataFrame:
    assert chosen.function
    names, pedigree = chosen.model.trait_names, data.pedigree and pedigree_table(data.pedigree)
    given = own_code.call(chosen.function, data.records.copy(), pedigree, data.genotypes)
    table = given.to_frame(names[0]) if isinstance(given, pd.Series) else given
    if not isinstance(table, pd.DataFrame) or not {*names} <= {*table} or not table.index.is_unique:
        raise OwnCodeError(
            f"{chosen.function} must return one EBV for each animal, indexed by its id: a Series, "
            f"or a data frame with the columns {', '.join(names)}"
        )
    return table[names].astype(float).set_axis(table.index.astype(str)).dropna()


def _own_evaluations(chosen: StudyModel, data: Dataset, split: Split) -> list[Evaluation]:
    whole, partial = _own_ebv(chosen, data), _own_ebv(chosen, data.without_records(split.held_out))
    ids = pd.Index(animals_of(data, chosen.model).ids)
    ids = ids[ids.isin(whole.index) & ids.isin(partial.index)]
    if len(lacking := split.focal[~pd.Index(split.focal).isin(ids)]):
        raise OwnCodeError(f"{chosen.function} gave no EBV for the focal animals {some(lacking)}")
    pairs = {name: [side.loc[ids, name].to_numpy() for side in (partial, whole)] for name in whole}
    return [
        replace(
            from_solutions("", ids.to_numpy(object), first, second, split.focal, data.pedigree),
            trait=str(name),
        )
        for name, (first, second) in pairs.items()
    ]
