"""Seconds to breed and record a generation of 100,000 animals, with three traits and 50,000 loci."""

import time

import simlib

LIMIT = 10
STUDY = {
    "genome": {"karyotype": "pig", "snps": 45_000, "qtl": 5_000},
    "history.sizes": [[0, 11_000], [5, 11_000]],
    "traits": {
        "survival": {
            "kind": "binary",
            "incidence": 0.2,
            "heritability": 0.1,
            "maternal": 0.05,
            "lethal": True,
        },
        "growth": {"kind": "linear", "litter": 0.05, "herd": 0.1, "recorded": "survivors"},
        "legs": {"kind": "ordinal", "shares": [0.2, 0.5, 0.3], "heritability": 0.15},
    },
    "correlations.genetic": {"survival:growth": 0.3, "growth:legs": -0.2},
}

if __name__ == "__main__":
    scheme = simlib.scheme(STUDY)
    parents = scheme.founders(sires=500, dams=10_000)
    scheme.mate(parents[495:505])  # loads the kernels
    began = time.perf_counter()
    scheme.record(young := scheme.mate(parents, 10, herds=100))
    scheme.select(young, scheme.animals["growth"], sires=500, dams=10_000, sons_per_litter=1)
    seconds = time.perf_counter() - began
    print(f"{len(young):,} animals bred, recorded and selected in {seconds:.1f} s")
    assert seconds < LIMIT
