"""The published values of Parker Gaddis et al. (2015), keyed as the mastitis study's tables are."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from simlib.studies.mastitis.analyses import BY_NAME

DATA = ("full", "restricted")

# Table 1: whole, training and validation records.
_COUNTS = {
    ("full", "cows"): (97_310, 79_147, 18_163),
    ("full", "cases"): (10_442, 8_391, 2_051),
    ("full", "sires"): (10_549, 8_410, 3_269),
    ("full", "mean_daughters"): (9, 9, 6),
    ("full", "incidence"): (0.107, 0.106, 0.113),
    ("full", "incidence_per_sire"): (0.104, 0.104, 0.113),
    ("restricted", "cows"): (26_510, 23_753, 2_757),
    ("restricted", "cases"): (2_771, 2_422, 349),
    ("restricted", "sires"): (177, 153, 59),
    ("restricted", "median_daughters"): (87, 91, 37),
    ("restricted", "incidence"): (0.105, 0.102, 0.130),
    ("restricted", "incidence_per_sire"): (0.106, 0.100, 0.140),
    ("restricted", "year_seasons"): (52,),
    ("restricted", "herd_years"): (2_210,),
}
COUNTS = {
    (data, records, statistic): value
    for (data, statistic), values in _COUNTS.items()
    for records, value in zip(("whole", "training", "validation"), values, strict=False)
}

# Tables 2 and 3: the data, then pedigree and single-step, then whole and training records.
_ONE_TRAIT = {
    ("mastitis", "genetic"): (0.02, 0.03, 0.04, 0.05, 0.02, 0.02, 0.04, 0.02),
    ("mastitis", "herd_year"): (0.49, 0.46, 0.49, 0.46, 0.43, 0.41, 0.43, 0.41),
    ("mastitis", "residual"): (1.0,) * 8,
    ("mastitis", "heritability"): (0.10, 0.12, 0.10, 0.12, 0.05, 0.05, 0.11, 0.06),
    ("cell_score", "genetic"): (0.04, 0.04, 0.07, 0.07, 0.05, 0.05, 0.10, 0.10),
    ("cell_score", "herd_year"): (0.53, 0.53, 0.53, 0.52, 0.52, 0.50, 0.52, 0.50),
    ("cell_score", "residual"): (1.64, 1.64, 1.63, 1.60, 1.62, 1.62, 1.62, 1.62),
    ("cell_score", "heritability"): (0.08, 0.08, 0.13, 0.13, 0.08, 0.08, 0.18, 0.18),
}
_TWO_TRAITS = {
    ("mastitis", "genetic"): (0.02, 0.02, 0.03, 0.04, 0.01, 0.01, 0.03, 0.03),
    ("mastitis", "herd_year"): (0.49, 0.46, 0.43, 0.46, 0.43, 0.41, 0.43, 0.41),
    ("mastitis", "residual"): (1.0,) * 8,
    ("mastitis", "heritability"): (0.05, 0.06, 0.09, 0.10, 0.04, 0.05, 0.08, 0.08),
    ("cell_score", "genetic"): (0.04, 0.05, 0.11, 0.07, 0.05, 0.05, 0.11, 0.11),
    ("cell_score", "herd_year"): (0.34, 0.33, 0.34, 0.33, 0.34, 0.33, 0.34, 0.33),
    ("cell_score", "residual"): (1.67, 1.63, 1.66, 1.63, 1.66, 1.65, 1.66, 1.65),
    ("cell_score", "heritability"): (0.09, 0.09, 0.14, 0.14, 0.09, 0.10, 0.20, 0.20),
    # From the text, which we take to mean the restricted data.
    ("mastitis:cell_score", "genetic_correlation"): (None,) * 4 + (0.63, 0.77, 0.67, 0.71),
}


def _variances(
    prefix: str, table: dict[tuple[str, str], Sequence]
) -> Iterator[tuple[tuple[str, ...], float]]:
    columns = list(product(DATA, ("pedigree", "single-step"), ("whole", "training")))
    for key, values in table.items():
        for (data, model, records), value in zip(columns, values, strict=True):
            if value is not None:
                yield (data, prefix + model, records, *key), value


VARIANCES = dict([*_variances("", dict(_ONE_TRAIT)), *_variances("two-trait ", dict(_TWO_TRAITS))])

# Tables 4 and 5. The paper does not say which data Table 5 is of; its values are like the restricted ones.
_CHECKS = {
    ("full", "pedigree"): (-2.20, 963_462, 0.109),
    ("full", "BayesA"): (-2.13, 966_992, 0.110),
    ("full", "single-step"): (-2.18, 963_280, 0.111),
    ("restricted", "pedigree"): (-5.05, 1_846_303, 0.017),
    ("restricted", "unweighted BayesA"): (-4.82, 1_934_351, 0.009),
    ("restricted", "BayesA"): (-4.73, 1_839_123, 0.019),
    ("restricted", "single-step"): (-5.03, 1_787_162, 0.033),
    ("restricted", "two-trait pedigree"): (-4.77, 1_795_125, 0.02),
    ("restricted", "two-trait single-step"): (-4.76, 1_803_782, 0.02),
    ("restricted", "two-trait BayesA"): (-4.55, 1_947_319, 0.008),
}
CHECK_NAMES = ("loess_aicc", "chi_square", "wrong_predictions")
CHECKS = {
    (*key, name): value for key, row in _CHECKS.items() for name, value in zip(CHECK_NAMES, row, strict=True)
}

# Data, the model with the smaller sum of chi-square, and the other: every pair within one of the tables.
RANKING = [
    (first[0], first[1], second[1])
    for first, second in combinations(sorted(_CHECKS, key=lambda key: (key[0], _CHECKS[key][1])), 2)
    if first[0] == second[0] and BY_NAME[first[1]].two_traits == BY_NAME[second[1]].two_traits
]
