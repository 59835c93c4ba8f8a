"""The values that Bermann et al. (2021) print."""

import numpy as np

NONE = (np.nan, np.nan)
PAPER_REPLICATES = 5
# Mean and SD of the estimated, then of the true value: the paper's Tables 1 and 2, and its discussion.
SIMULATED = {
    ("bias", "TM"): (0.07, 0.02, 0.28, 0.29),
    ("bias", "TMG"): (0.07, 0.04, 0.26, 0.29),
    ("dispersion", "TM"): (0.96, 0.15, 1.17, 0.23),
    ("dispersion", "TMG"): (0.95, 0.05, 1.12, 0.05),
    ("accuracy_as_published", "TM"): (0.45, 0.07, 0.37, 0.08),
    ("accuracy_as_published", "TMG"): (0.76, 0.08, 0.65, 0.04),
    ("accuracy_ratio", "TM"): (0.83, 0.10, 0.95, 0.16),
    ("accuracy_ratio", "TMG"): (0.91, 0.03, 0.98, 0.05),
    ("gain_from_phenotypes", "TM"): (0.204, np.nan, 0.052, np.nan),
    ("gain_from_phenotypes", "TMG"): (0.098, np.nan, 0.02, np.nan),
    ("gain_from_genotypes", "TMG"): (0.85, np.nan, 0.75, np.nan),
    ("gain_from_genotypes_adjusted", "TMG"): (0.76, np.nan, 0.75, np.nan),
    ("variance_ratio", "TMG"): (0.90, 0.15, *NONE),
    ("genetic_variance", "TM"): (0.21, np.nan, *NONE),
    ("genetic_variance", "TMG"): (0.23, np.nan, *NONE),
}
# Its Table 3 and its discussion: one real data set, so there is neither an SD nor a truth.
FIELD = {
    ("bias", "TM"): 0.003,
    ("bias", "TMG"): 0.004,
    ("dispersion", "TM"): 1.034,
    ("dispersion", "TMG"): 1.02,
    ("accuracy_as_published", "TM"): 0.41,
    ("accuracy_as_published", "TMG"): 0.47,
    ("accuracy_ratio", "TM"): 0.85,
    ("accuracy_ratio", "TMG"): 0.88,
    ("gain_from_phenotypes", "TM"): 0.17,
    ("gain_from_phenotypes", "TMG"): 0.14,
    ("gain_from_genotypes", "TMG"): 0.15,
    ("gain_from_genotypes_adjusted", "TMG"): 0.22,
    ("variance_ratio", "TMG"): 0.95,
    ("genetic_variance", "TM"): 0.16,
    ("genetic_variance", "TMG"): 0.13,
}
# By the setting `paper`: the preset that has its design, and the settings that it leaves open.
_OPEN = (
    "genome.map",
    "genome.min_segregating",
    "breeding.round_half",
    "trait.effects_per",
    "fit.method",
    "output",
)
DESIGNS = {"simulated": ("bermann2021", _OPEN), "field": ("broiler-field", _OPEN)}
