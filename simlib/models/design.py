"""From records and a model to the equations: which unknowns there are, and which records they enter."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.sparse as sp

from simlib.dataset import Dataset
from simlib.errors import InputError, some
from simlib.genetics.pedigree import Pedigree
from simlib.models import pooling
from simlib.models.clusters import clusters_differ, clusters_of
from simlib.models.coding import Classes, classes_of, incidence, parts_of, plain_codes, with_dams
from simlib.models.fixed import Effect, FixedEffects
from simlib.models.spec import GROUPS, Model, cluster_name, pooled_name
from simlib.models.stand_ins import extended
from simlib.models.terms import DIRECT, Column, Term, animal_rows, genetic_term, random_term
from simlib.numerics import memory
from simlib.numerics.product import scale_rows

MAX_RECORDS = 20_000_000
MEAN = "mean"
_FAR_ORIGIN = 20  # SD; further from zero, a line's intercept and slope are too alike to estimate
_SHARE_BYTES = 140  # measured, for each share in a group: in the sparse matrices, and while they are ordered


class Design:
    """The records that carry information, and the effects that explain them.

    The equations are each trait's fixed effects, and then each term's.

    Attributes
    ----------
    model
        With all that was left to the data settled, so that a fit of fewer records can have the same one.
    records, y, recorded, weights, animals
        The records; their traits, with NaN where `recorded` is false; the divisor of each record's
        residual variance; and its animal's row in the pedigree.
    fixed, fixed_equations
        For each trait.
    terms, genetic
        All terms that have a covariance matrix, and the genetic one among them.
    trends
        By pooled term and trait: the levels' covariates that carry the mean of their prior, in
        the trait's first column.
    """

    def __init__(self, dataset: Dataset, model: Model) -> None:
        model.check()
        self.pedigree, self.categories = genetic_levels(dataset, model), dataset.categories
        records, self.weights = _informative(dataset.records, model)
        self.records = with_dams(records, self.pedigree, model)
        self.y = self.records[model.trait_names].to_numpy(float)
        self.recorded = ~np.isnan(self.y)
        everyone = np.ones(len(self.y), bool)
        self.animals = animal_rows(pd.Index(self.pedigree.ids), self.records[model.id], everyone)
        self.model = model = _with_span(model, self.records)
        if self.pedigree.groups:
            self._require_memory_for_groups()
        if model.pooled is None:
            pooled = self._small_classes()
            clustered = tuple(name for name in pooled if name != GROUPS and self._needs_clusters(name))
            self.model = model = replace(model, pooled=pooled, clustered=clustered)

        genetic = genetic_term(self.records, self.recorded, self.pedigree, model)
        terms = [genetic, *(random_term(self.records, self.recorded, name, model) for name in model.random)]
        self.trends: dict[tuple[str, int], np.ndarray] = {}
        terms += [self._pooled_term(name, genetic) for name in model.pooled or ()]
        terms += [_cluster_term(term, term.clusters) for term in terms if term.clusters is not None]
        self.fixed = [FixedEffects(self._fixed_effects(a, genetic, terms)) for a in range(self.traits)]

        edges = np.cumsum([0, *(fixed.basis.shape[1] for fixed in self.fixed)]).tolist()
        self.fixed_equations = [slice(*pair) for pair in pairwise(edges)]
        self.size = self.fixed_size = edges[-1]
        self.terms: list[Term] = []
        for term in terms:
            self.terms.append(replace(term, offset=self.size))
            self.size = self.terms[-1].equations.stop
        self.genetic = next(term for term in self.terms if term.kind == "genetic")

    @property
    def traits(self) -> int:
        return self.y.shape[1]

    @cached_property
    def by_trait(self) -> list[sp.csr_array]:
        """For each trait, the records by the equations."""
        matrices = []
        for a, (fixed, equations) in enumerate(zip(self.fixed, self.fixed_equations, strict=True)):
            parts = [(fixed.basis, np.arange(equations.start, equations.stop))]
            for term in self.terms:
                own = [(k, column) for k, column in enumerate(term.columns) if column.trait == a]
                parts += [(column.incidence, term.equations_of(k)) for k, column in own]
            placed = [place(matrix, columns, self.size) for matrix, columns in parts]
            matrices.append(sp.csr_array(sum(placed[1:], placed[0])))
        return matrices

    def is_pooled(self, name: str, trait: int) -> bool:
        """BayesA has no terms for one trait alone, so it pools a class for both."""
        model = self.model
        wanted = model.traits[trait].is_categorical or model.method == "bayesa"
        return wanted and name in (model.pooled or ()) and trait in model.traits_of("fixed", name)

    def scale_terms(self, matrices: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
        """Multiply each level's rows of x by its term's matrix. x is equations by columns.

        A matrix may have a last axis, with one for each column.
        """
        x, out = np.ascontiguousarray(x), np.zeros(x.shape)
        out[: self.fixed_size] = x[: self.fixed_size]
        for term in self.terms:
            scale_rows(matrices[term.name], term.by_level(x), add_to=term.by_level(out))
        return out

    def _require_memory_for_groups(self) -> None:
        """After a few generations, an animal has a share in many of them."""
        shares = self.pedigree.group_shares
        counts = np.count_nonzero(shares, axis=1)
        elements = self.model.genetic_width * (counts.sum() + counts[self.animals].sum())
        needed = 8 * len(self.animals) * shares.shape[1] + _SHARE_BYTES * elements
        memory.require(needed, f"a model with {shares.shape[1]:,} unknown-parent groups")

    def _classes(self, name: str, traits: list[int]) -> Classes:
        return classes_of(self.records, parts_of(name, self.records), self.recorded[:, traits].any(axis=1))

    def _small_classes(self) -> tuple[str, ...]:
        """Those whose levels are small, or that the user gave a variance or a prior."""
        model, pooled = self.model, []
        given = model.variances.keys() | model.priors.keys()
        for name in model.fixed:
            traits = [a for a in model.traits_of("fixed", name) if a in model.categorical]
            label = pooled_name(name, model.random)
            if any(
                {label, cluster_name(label)} & given
                or pooling.has_small_levels(self._classes(name, [a]), self.y[:, a])
                for a in traits
            ):
                pooled.append(name)
        shares = self.pedigree.group_shares[self.animals]
        small = (GROUPS in given or pooling.has_small_group(shares, self.y[:, a]) for a in model.categorical)
        inferred = len(self.pedigree.parent_generations) > 0
        return (*pooled, GROUPS) if self.pedigree.groups and not inferred and any(small) else tuple(pooled)

    def _needs_clusters(self, name: str) -> bool:
        """A variance or a prior that the user gave the class is the whole of its prior."""
        model, label = self.model, pooled_name(name, self.model.random)
        given = model.variances.keys() | model.priors.keys()
        if {label, cluster_name(label)} & given:
            return cluster_name(label) in given
        for a in set(model.traits_of("fixed", name)) & set(model.categorical):
            classes = self._classes(name, [a])
            others = [
                plain_codes(self.records, other)
                for role, other in model.effects
                if role in ("fixed", "random") and other != name and a in model.traits_of(role, other)
            ]
            clusters = clusters_of(classes, self.animals, self.pedigree)
            if clusters_differ(classes, clusters, self.y[:, a], others):
                return True
        return False

    def _pooled_term(self, name: str, genetic: Term) -> Term:
        traits = [a for a in range(self.traits) if self.is_pooled(name, a)]
        if name == GROUPS:
            columns = [self._group_column(column) for column in genetic.columns if column.trait in traits]
            for a in traits:
                self.trends[name, a] = pooling.group_trend(self.pedigree, self.animals, self.y[:, a])
            return Term(name, "pooled", pd.Index(self.pedigree.groups), tuple(columns), name)
        codes, levels = self._classes(name, traits)
        label, columns = pooled_name(name, self.model.random), []
        for a in traits:
            own = Classes(np.where(self.recorded[:, a], codes, -1), levels)
            columns.append(Column(a, DIRECT, incidence(own.codes, len(levels))))
            cases = self.y[:, a] if a in self.model.categorical else self.y[:, self.model.categorical[0]]
            self.trends[label, a] = pooling.trend_covariates(own, self.animals, self.pedigree, cases)
        clusters = None
        if name in self.model.clustered:
            clusters = clusters_of(Classes(codes, levels), self.animals, self.pedigree)
        return Term(label, "pooled", levels, tuple(columns), name, clusters=clusters)

    def _group_column(self, column: Column) -> Column:
        return column._replace(incidence=column.incidence @ sp.csr_array(self.pedigree.group_shares))

    def _fixed_effects(self, a: int, genetic: Term, terms: list[Term]) -> list[Effect]:
        model, records, rows = self.model, self.records, self.recorded[:, a]
        names = [
            name
            for name in model.fixed
            if a in model.traits_of("fixed", name) and not self.is_pooled(name, a)
        ]
        effects = [Effect.of_classes(name, self._classes(name, [a])) for name in names]
        effects = effects or [Effect.of_classes(MEAN, classes_of(records, [], rows))]
        for name in (name for name in model.covariates if a in model.traits_of("covariate", name)):
            covariate, *nest = parts_of(name, records)
            centred = any(set(nest) <= set(parts_of(other, records)) for other in names) or not nest
            values = records[covariate].to_numpy(float)
            effects.append(Effect.of_slopes(name, classes_of(records, nest, rows), values, centred))
        if self.pedigree.groups and not self.is_pooled(GROUPS, a):
            for column in (column for column in genetic.columns if column.trait == a):
                matrix = self._group_column(column).incidence
                effects.append(Effect(group_effect(column), pd.Index(self.pedigree.groups), matrix))
        for term in terms:
            if (trend := self.trends.get((term.name, a))) is not None and trend.size:
                members = next(column.incidence for column in term.columns if column.trait == a)
                levels = pd.Index(np.arange(trend.shape[1]).astype(str))
                effects.append(
                    Effect(trend_effect(term), levels, members @ sp.csr_array(trend), is_shown=False)
                )
        return effects


def _cluster_term(term: Term, clusters: np.ndarray) -> Term:
    members = incidence(clusters, clusters.max() + 1)
    columns = tuple(column._replace(incidence=column.incidence @ members) for column in term.columns)
    levels = pd.Index(np.arange(members.shape[1]).astype(str))
    return Term(cluster_name(term.name), "pooled", levels, columns, term.source, is_shown=False)


def group_effect(column: Column) -> str:
    """The name of the unknown-parent groups' effect on a genetic column."""
    return GROUPS if column.effect == DIRECT else f"{GROUPS}_{column.effect}"


def trend_effect(term: Term) -> str:
    return f"trend of {term.name}"


def place(matrix: sp.csr_array, columns: np.ndarray, size: int) -> sp.csr_array:
    """The matrix with its columns moved to these among `size`."""
    return sp.csr_array((matrix.data, columns[matrix.indices], matrix.indptr), (matrix.shape[0], size))


def animals_of(dataset: Dataset, model: Model) -> Pedigree:
    """The pedigree or, without one, the genotyped and recorded animals as founders."""
    if dataset.pedigree is not None:
        return dataset.pedigree
    genotyped = [] if dataset.genotypes is None else [dataset.genotypes.ids.astype(object)]
    return Pedigree.unrelated(
        pd.unique(np.concatenate([*genotyped, dataset.records[model.id].to_numpy(object)]))
    )


def genetic_levels(dataset: Dataset, model: Model) -> Pedigree:
    """The animals, and after them any stand-ins."""
    animals = animals_of(dataset, model)
    return extended(animals, dataset.genotypes.ids) if model.stand_ins and dataset.genotypes else animals


def _informative(records: pd.DataFrame, model: Model) -> tuple[pd.DataFrame, np.ndarray]:
    """The records that have a trait and a weight, and their weights.

    A weight divides the residual variance. With a categorical trait it counts identical records.
    """
    records = records[records[model.trait_names].notna().any(axis=1)]
    weights = np.ones(len(records)) if model.weight is None else records[model.weight].to_numpy(float)
    counted = bool(model.categorical)
    wrong = ~np.isfinite(weights) | (weights < 0) | (counted & (weights != np.round(weights)))
    if wrong.any():
        rule = "a whole number, since it counts records of a categorical trait" if counted else "0 or more"
        animal = records[model.id].iloc[wrong.argmax()]
        raise InputError(f"the weight of animal {animal!r} is {weights[wrong][0]:g}; it must be {rule}")
    copies = weights if counted else weights > 0
    if copies.sum() > MAX_RECORDS:
        raise InputError(f"there are {copies.sum():,.0f} records, and the limit is {MAX_RECORDS:,}")
    rows = np.repeat(np.arange(len(records)), copies.astype(int))
    records = records.iloc[rows]
    for name in model.trait_names:
        if records[name].nunique() < 2:
            raise InputError(f"trait {name!r} does not vary among the {len(records):,} records to be fitted")
    return records, np.ones(len(rows)) if counted else weights[rows]


def _with_span(model: Model, records: pd.DataFrame) -> Model:
    regression = model.regression
    if regression is None or regression.span is not None:
        return model
    if regression.others:
        if np.linalg.matrix_rank(records[list(regression.columns)].to_numpy(float)) < model.coefficients:
            raise InputError(
                f"one of the regression's columns {some(regression.columns)} follows from the others"
            )
        return model
    x = records[regression.column]
    if x.nunique() <= (regression.order or 1):
        raise InputError(
            f"{regression.column} has {x.nunique()} different values, too few for this regression"
        )
    if regression.order is None and abs(x.mean()) > _FAR_ORIGIN * x.std():
        raise InputError(
            f"{regression.column} lies far from 0, where the intercepts of its regression would be. "
            f"Centre it, or say --regression {regression.column}:1"
        )
    return replace(model, regression=replace(regression, span=(float(x.min()), float(x.max()))))
