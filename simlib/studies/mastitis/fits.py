"""The mastitis study's models, fitted to one population. Nothing here sees the truth."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.single_step import SingleStep
from simlib.inference.mixed_model import MixedModel
from simlib.models.engine import fit_dataset, rows_of, single_step
from simlib.models.fitted import Fit
from simlib.models.spec import Chains, Covariance, Model, Prior, Trait
from simlib.models.two_stage import Response, deregress, pseudo_records, second_stage
from simlib.studies.mastitis.analyses import (
    BAYESA,
    PEDIGREE,
    PEDIGREE_MODELS,
    PLAIN_OMEGA,
    SINGLE_STEP,
    UNWEIGHTED_BAYESA,
    Analysis,
)
from simlib.studies.mastitis.population import CELL_SCORE, MASTITIS, SIRE_MODEL
from simlib.studies.mastitis.settings import Settings
from simlib.validation.approximate_reliability import misztal_reliabilities
from simlib.validation.evaluation import Evaluation, Split, evaluate, from_solutions

PAPER_PRIOR = Prior(4.012, (0.002 / 4.012, 0, 0.002 / 4.012))  # the paper's 0.002 is a sum of squares
TRAITS = {False: (MASTITIS,), True: (MASTITIS, CELL_SCORE)}  # by whether an analysis has two
MANY_GENOTYPED = 2000  # past this, reliabilities are of mastitis alone, and exact only for one trait


def split_of(dataset: Dataset, year: int) -> Split:
    """The records from this year on, and the genotyped sires that they belong to."""
    assert dataset.genotypes is not None
    held_out, ids = (dataset.records["year"] >= year).to_numpy(), dataset.genotypes.ids
    return Split(held_out, ids[pd.Index(ids).isin(dataset.records["sire"][held_out])])


class Comparison:
    """Fits the models of one data set, and collects what the tables need."""

    def __init__(
        self, settings: Settings, dataset: Dataset, seed: int, checkpoint: Path | None = None
    ) -> None:
        self.settings, self.dataset, fit = settings, dataset, settings.fit
        genomic = fit.genomic
        self.model = replace(SIRE_MODEL, method=fit.method, genomic=genomic, seed=seed)
        self.split = split_of(dataset, settings.dairy.split_year)
        self.checkpoints: Iterator[Path | None] = (
            checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{k}") for k in count()
        )
        self.evaluations: dict[str, Evaluation] = {}
        self.variances: list[pd.DataFrame] = []
        self.reliabilities: list[pd.DataFrame] = []
        self.first_stage: dict[tuple[Trait, ...], list[Fit]] = {}  # whole, then partial
        self.parts = {"whole": dataset, "training": dataset.without_records(self.split.held_out)}
        # By traits and records, so that the pedigree's variances are sought once for all fits.
        self._mixed: dict[tuple[tuple[Trait, ...], str], MixedModel] = {}

    def pedigree(self) -> None:
        """The pedigree models, which are also the first stage of the others."""
        data = self.dataset.without_genotypes()
        for two, traits in TRAITS.items():
            model, name = replace(self.model, traits=traits), Analysis(PEDIGREE, two).name
            held = replace(model, variances=self._evaluate(name, data, model, None, True))
            parts = data, data.without_records(self.split.held_out)
            self.first_stage[traits] = [self._fit(part, held, sd=True) for part in parts]
        model = replace(self.model, traits=(CELL_SCORE,))
        whole = self._fit(data, model, mixed=self._shared(model, "whole"), sd=True)
        self.first_stage[model.traits] = [whole]
        self._keep_variances(PEDIGREE, data, model, whole, None, True)
        for traits, (whole, *_) in self.first_stage.items():
            self._keep_reliabilities(Analysis(PEDIGREE, len(traits) == 2).name, "exact", whole)

    def share_pedigree(self, other: "Comparison") -> None:
        """Take the pedigree models of the same records."""
        self.first_stage = other.first_stage
        self.evaluations = {name: e for name, e in other.evaluations.items() if name in PEDIGREE_MODELS}
        self.reliabilities = [table for table in other.reliabilities if table["model"][0] in PEDIGREE_MODELS]

    def single_step(self, training: bool = True) -> None:
        """With the study's omega, then with 1. `training` adds the cell score and the training variances."""
        for omega in dict.fromkeys((self.model.genomic.omega, 1.0)):
            own = omega == self.model.genomic.omega
            method = SINGLE_STEP if own else PLAIN_OMEGA
            base = replace(self.model, genomic=replace(self.model.genomic, omega=omega))
            h = single_step(self.dataset, base)
            assert h is not None
            few = len(h.genotyped) <= MANY_GENOTYPED
            for two, traits in TRAITS.items():
                name = Analysis(method, two).name
                model = replace(base, traits=traits)
                variances = self._evaluate(name, self.dataset, model, h, own and training)
                self._genomic_reliabilities(name, replace(model, variances=variances), h, few)
            if own and training:
                model = replace(base, traits=(CELL_SCORE,))
                whole = self._fit(self.dataset, model, h, self._shared(model, "whole"))
                self._keep_variances(method, self.dataset, model, whole, h, True)
                if few:
                    self._genomic_reliabilities(method, replace(model, variances=whole.covariances), h, few)

    def bayesa(self, analysis: Analysis) -> None:
        """The second stage, on the pedigree model's results for the same traits."""
        options, name, traits = self.settings.comparison, analysis.name, TRAITS[analysis.two_traits]
        response: Response = "ebv" if analysis.method == UNWEIGHTED_BAYESA else options.weighting
        prior = PAPER_PRIOR if analysis.two_traits and options.two_trait_prior == "paper" else None
        dgv = []
        for (records, data), first in zip(self.parts.items(), self.first_stage[traits], strict=True):
            fit = second_stage(
                data,
                pseudo_records(data, "sire", first, response),
                prior=prior,
                chains=Chains(effective_size=options.effective_size),
                seed=self.model.seed,
                checkpoint=next(self.checkpoints),
            )
            self.variances.append(fit.variances.assign(model=name, records=records))
            dgv.append(fit.ebv[:, 0])
        rival, pedigree = self.evaluations[analysis.rival.name], self.dataset.pedigree
        plain = from_solutions(
            name, rival.ids, dgv[1], dgv[0], self.split.focal, pedigree, rival.genetic_variance
        )
        self.evaluations[name] = replace(plain, focal_variance=rival.focal_variance)

    def deregressed(self) -> pd.DataFrame:
        """Every animal's deregressed whole-data EBV for mastitis, for Saatchi's accuracy."""
        assert self.dataset.pedigree is not None
        values = self.first_stage[(MASTITIS,)][0].breeding_values
        own = deregress(self.dataset.pedigree, values["ebv"].to_numpy(), values["reliability"].to_numpy())
        return pd.DataFrame({"value": own.value, "weight": own.weight})

    def _shared(self, model: Model, records: str, start: dict[str, Covariance] | None = None) -> MixedModel:
        key = model.traits, records
        if key not in self._mixed:
            self._mixed[key] = MixedModel(self.parts[records], model, start)
        return self._mixed[key]

    def _fit(
        self,
        data: Dataset,
        model: Model,
        h: SingleStep | None = None,
        mixed: MixedModel | None = None,
        sd: bool = False,
    ) -> Fit:
        return fit_dataset(data, model, sd=sd, genomic=h, mixed=mixed, checkpoint=next(self.checkpoints))

    def _evaluate(
        self, name: str, data: Dataset, model: Model, h: SingleStep | None, training: bool
    ) -> dict[str, Covariance]:
        mixed = self._shared(model, "whole")
        (evaluation, *_), _, whole = evaluate(
            data, model, self.split, checkpoint=next(self.checkpoints), genomic=h, mixed=mixed
        )
        self.evaluations[name] = replace(evaluation, name=name)
        self._keep_variances(name, data, model, whole, h, training)
        return whole.covariances

    def _keep_variances(
        self, name: str, data: Dataset, model: Model, whole: Fit, h: SingleStep | None, training: bool
    ) -> None:
        self.variances.append(whole.variances.assign(model=name, records="whole"))
        if training:
            mixed = self._shared(model, "training", whole.covariances)
            fit = self._fit(data.without_records(self.split.held_out), model, h, mixed)
            self.variances.append(fit.variances.assign(model=name, records="training"))

    def _genomic_reliabilities(self, name: str, held: Model, h: SingleStep, few: bool) -> None:
        if few or len(held.traits) == 1:
            self._keep_reliabilities(name, "exact", self._fit(self.dataset, held, h=h, sd=True))
        first = self.first_stage[held.traits][0].breeding_values
        for trait in held.traits if few else held.traits[:1]:
            values = misztal_reliabilities(h, first["reliability"][first["trait"] == trait.name].to_numpy())
            labels = {"model": name, "method": "Misztal", "trait": trait.name}
            self.reliabilities.append(pd.DataFrame(labels | {"reliability": values}))

    def _keep_reliabilities(self, name: str, method: str, fit: Fit) -> None:
        assert self.dataset.genotypes is not None
        for trait, rows in fit.breeding_values.groupby("trait", sort=False):
            values = rows["reliability"].to_numpy()[
                rows_of(rows["id"].to_numpy(), self.dataset.genotypes.ids)
            ]
            self.reliabilities.append(
                pd.DataFrame({"model": name, "method": method, "trait": trait, "reliability": values})
            )


def compare(
    settings: Settings, datasets: dict[str, Dataset], seed: int, checkpoint: Path | None = None
) -> dict[str, Comparison]:
    """All models on the full and the restricted data. The dense panel gets single-step and one BayesA."""
    found: dict[str, Comparison] = {}
    for name, dataset in datasets.items():
        state = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{name}")
        comparison = found[name] = Comparison(settings, dataset, seed, state)
        if name == "dense":
            comparison.share_pedigree(found["restricted"])
        else:
            comparison.pedigree()
        comparison.single_step(training=name != "dense")
        marker_models = Analysis(UNWEIGHTED_BAYESA), Analysis(BAYESA), Analysis(BAYESA, two_traits=True)
        for analysis in [Analysis(BAYESA)] if name == "dense" else marker_models:
            comparison.bayesa(analysis)
    return found
