"""The OPTION lines of a RENUMF90 parameter file, as our options."""

import re
from typing import Any

from simlib.io.blupf90.syntax import Keywords

# These set limits, solvers and output, and leave the model alone.
_HARMLESS = re.compile(
    r"alpha_size|max_\w+_readline|maxsnp|conv_crit|maxrounds|solv_method|blksize|r_factor|tol|use_yams|fact_once"
    r"|approx_loglike|origid|sol|save\w*|store\w*|se_covar_function|seed|cont|msg|num_threads\w*|chrinfo|plotpca"
    r"|outcallrate|thr(warn|stop)corag|threshold_(duplicate_samples|diagonal_g)|snp_p_value|manhattan_plot|windows_\w+"
)
_AS_BY_DEFAULT = {
    "whichg": [1],
    "whichscale": [1],
    "monomorphic": [1],
    "gammadelta": [0, 0],
    "whichfreq": [2],
}
_AS_BY_DEFAULT |= {"whichfreqscale": [2], "exclusion_threshold_snp": [20]}
_LIMITS = {"minfreq": "maf", "callrate": "call_rate", "callrateanim": "animal_call_rate"}
# Those that the model's translation reads, or that only its data can confirm.
_READ_ELSEWHERE = ("cat", "missing", "remove_all_missing", "snp_file", "exact_upg", "thresholds", "residual")
BASE_FREQUENCIES = ("whichfreq", "freqfile", "whichfreqscale", "gammadelta", "alphabeta")


def asks_for_estimates(file: Keywords) -> bool:
    """The solvers take the variances as known, unless they are told to estimate or to sample them."""
    options = file.options
    method = options["method"].word().upper() if "method" in options else "BLUP"
    if method not in ("BLUP", "VCE"):
        options["method"].lacking()
    return "fixed_var" not in options and (method == "VCE" or bool({"em_reml", "solution"} & options.keys()))


def has_own_frequencies(file: Keywords) -> bool:
    return "whichfreq" in file.options and file.options["whichfreq"].numbers() == [0]


def genomic_options(file: Keywords, is_estimated: bool) -> dict[str, Any]:
    """BLUPF90's G and filters, as far as the file changes them. Every other OPTION is judged too."""
    ours: dict[str, Any] = {"frequencies": "observed", "variances_from": "joint", "hwe": 1, "duplicates": 0}
    ours["sex_chromosomes"] = True
    for name, option in file.options.items():
        numbers = option.numbers()
        if name in BASE_FREQUENCIES and has_own_frequencies(file):
            ours["frequencies"] = "base"
            if name == "alphabeta":
                ours["blend"] = option.numbers(2)[1]
        elif name in _LIMITS:
            ours[_LIMITS[name]] = option.numbers(1)[0]
        elif name == "hwe":
            ours["hwe"] = numbers[0] if numbers else 0.15
        elif name == "exclusion_threshold":
            ours.setdefault("conflicts", option.numbers(1)[0] / 100)
        elif name == "verify_parentage":  # below 3, conflicts are only reported
            ours |= {"conflicts": 1} if option.numbers(1)[0] < 3 else {}
        elif name == "no_quality_control":
            ours["quality_control"] = False
        elif name == "missingaipl":
            ours["missing_genotype"] = ("3", "4")
        elif name == "map_file":
            ours["map"] = file.file(option)
        elif name == "alphabeta" and abs(sum(option.numbers(2)) - 1) < 1e-6:
            ours["blend"] = numbers[1]
        elif name == "tunedg" and numbers in ([0], [2]):
            ours["tune"] = numbers == [2]
        elif name == "tauomega":
            ours["tau"], ours["omega"] = option.numbers(2)
        elif not (
            _HARMLESS.fullmatch(name)
            or name in (*_READ_ELSEWHERE, "method", "em_reml", "solution", "fixed_var")
            or numbers == _AS_BY_DEFAULT.get(name)
            or (name == "censored" and not any(numbers))
            or (name == "prior" and not is_estimated)
        ):
            option.lacking()
    return ours
