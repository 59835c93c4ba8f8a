"""A fitted model in sentences."""

from collections.abc import Iterable

import numpy as np

from simlib.models.fitted import Fit
from simlib.models.quantities import HERITABILITY
from simlib.models.spec import Model, in_words

_KINDS = {
    "linear": "a measured trait",
    "binary": "a yes/no trait, on a threshold model's liability scale",
    "ordinal": "a trait in ordered categories, on a threshold model's liability scale",
}
_ROLES = {
    "fixed": "the fixed effects of {}",
    "covariate": "a regression on {}",
    "random": "the random effects of {}",
    "maternal": "the genes of the {}",
}
_METHODS = {"ep": "expectation propagation", "mcmc": "exact sampling", "bayesa": "the marker model BayesA"}


def listed(names: Iterable[str]) -> str:
    """a, b and c."""
    *others, last = map(in_words, names)
    return f"{', '.join(others)} and {last}" if others else last


def model_in_words(fit: Fit, genotyped: int) -> list[str]:
    """One paragraph on the data and the method, and one for each trait."""
    model, animals = fit.model, len(fit.ebv) - len(fit.predictor.pedigree.gamma)
    method = "BLUP" if model.method == "ep" and not model.categorical else _METHODS[model.method]
    genotypes = f"{genotyped:,} of them are genotyped" if genotyped else "no genotypes were used"
    paragraphs = [
        f"{fit.statistics['records']:,} records give the breeding values (EBV) of {animals:,} "
        f"{'sires' if model.sire_model else 'animals'}, by {method}; {genotypes}."
    ]
    heritabilities = fit.variances[fit.variances["component"] == HERITABILITY]
    for a, h2 in enumerate(heritabilities.itertuples()):
        interval = "" if np.isnan(h2.lower) else f" (95% interval {h2.lower:.2f} to {h2.upper:.2f})"
        paragraphs.append(f"{_trait(model, a)} Its heritability is {h2.estimate:.2f}{interval}.")
    if model.index:
        terms = [f"{weight:g} times the EBV for {in_words(name)}" for name, weight in model.index.items()]
        paragraphs.append(f"The index adds up {listed(terms)}.")
    return paragraphs


def _trait(model: Model, trait: int) -> str:
    regression = f", changing with {listed(model.regression.columns)}" if model.regression else ""
    parts = [f"the genes of the {'sire' if model.sire_model else 'animal'}{regression}"]
    for role, phrase in _ROLES.items():
        if names := [
            name for own, name in model.effects if own == role and trait in model.traits_of(own, name)
        ]:
            parts.append(phrase.format(listed(names)))
    name, kind = in_words(model.traits[trait].name), _KINDS[model.traits[trait].kind]
    return f"The model takes {name} as {kind}, and explains it by {listed(parts)}."
