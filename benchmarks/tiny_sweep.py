"""A sweep whose jobs take a second each, for the checks of the workflow. It selects by a user's own rule."""

import subprocess
import sys

import yaml

STUDY = {
    "replicates": 2,
    "genome": {"karyotype": [100, 50], "snps": 400, "qtl": 100},
    "history": {"sizes": [[0, 400], [30, 300]]},
    "trait": {"incidence": 0.3},
    "breeding": {"sires": 10, "dams": 200, "generations": 3, "selection": "rules:on_ebv"},
    "genotyping": {"generations": 2},
    "sweep": [
        {"grid": {"trait.heritability": [0.2, 0.5]}},
        {
            "name": "cannot-be-fitted",
            "replicates": 1,
            "genome.min_segregating": 0.9,
            "history.sizes": [[0, 20], [60, 20], [61, 300]],
        },
    ],
}
RULES = 'def on_ebv(scheme):\n    return scheme.evaluate(variance="simulated")["y"]\n'
TABLES = ("statistics.csv", "summary.csv", "failures.csv", "table1.csv", "table2.csv")


def command(scratch, out, *options):
    """`threshbreed run` for the sweep."""
    study = scratch / "tiny.yaml"
    (scratch / "rules.py").write_text(RULES)
    study.write_text(yaml.safe_dump(STUDY))
    return [sys.executable, "-P", "-m", "simlib", "run", str(study), "--out", str(out), *options]


def run(arguments, status=0, **options):
    """The output of a command, which must end with this status."""
    done = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == status, done.stdout
    return done.stdout


def assert_same(one, other):
    """The tables agree byte for byte, and no large file or draft is left."""
    for name in TABLES:
        assert (one / name).read_bytes() == (other / name).read_bytes(), name
    assert len((one / "statistics.csv").read_text().splitlines()) == 1 + 4 * 24
    assert len((one / "failures.csv").read_text().splitlines()) == 2
    for pattern in ("work/history/*/*", "work/*/*/*.genotypes.npz", "work/*/*/.draft-*"):
        assert not list(other.glob(pattern)), pattern
