"""The tables and figures that the mastitis study's report writes. Quick to import."""

from simlib.runner.scenarios import Study


def outputs(_study: Study) -> dict[str, str]:
    """Each file with its caption."""
    return {
        **{
            f"table{n}.csv": f"The stand-in for Table {n} of Parker Gaddis et al. (2015)."
            for n in range(1, 6)
        },
        "ranking.csv": "The methods ranked against each other.",
        "reliabilities.csv": "The sires' reliabilities, by method.",
        "variances.csv": "The estimated variances beside the simulated ones.",
        "figures/figure1.png": "Reliabilities in the restricted data.",
        "figures/figure2.png": "Reliabilities in the restricted data, with the dense panel.",
        "figures/reliability_full.png": "Reliabilities in the full data.",
        "figures/accuracy.png": "The accuracy of each method.",
    }
