import re

import numpy as np
import pandas as pd
import pytest

from simlib.commands.simulations.verbs import simulate
from simlib.runner.parsing import parse
from simlib.simulation.population import Population
from simlib.simulation.selection import liability_blup
from tests.io.qmsim_files import PRM, QZWSLRM, distances, read_data, replicate_trends, trends


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qmsim")
    (folder / "lines.prm").write_text(PRM)
    simulate(folder / "lines.prm", out=folder / "csv")
    return simulate(folder / "lines.prm", out=folder / "out", format="qmsim"), folder / "out"


def rows(path):
    return path.read_text().splitlines()[1:]


def counts(path):
    """Of allele 2, by animal."""
    calls = dict(map(str.split, rows(path)))
    return pd.DataFrame(
        {int(k): [{"0": 0, "2": 2, "3": 1, "4": 1}[c] for c in v] for k, v in calls.items()}
    ).T


def by_allele(path):
    pairs = (re.findall(r"(\d+):\s*(\S+)", row) for row in rows(path))
    return (
        pd.DataFrame({int(allele): float(value) for allele, value in row} for row in pairs)
        .fillna(0)
        .sort_index(axis=1)
    )


def test_just_the_files_asked_for_are_written(written):
    names = (
        "high_data high_mrk high_qtl cross_data cross_stat cross_mrk cross_qtl cross_freq_mrk cross_freq_qtl"
    )
    names += " cross_ld_decay lm_mrk lm_qtl effect_qtl hp_stat hp_homo"
    _, folder = written
    assert {path.name for path in folder.glob("*.txt")} == {f"{name}_001.txt" for name in names.split()}
    assert set(read_data(folder / "high_data_001.txt")["G"]) == {2}
    assert (folder / "high/truth.csv").read_bytes() == (folder / "../csv/high/truth.csv").read_bytes()
    alleles = np.loadtxt(folder / "high_mrk_001.txt", skiprows=1)[:, 1:]
    assert alleles.shape[1] == 480 and set(alleles.ravel()) == {1, 2}


def test_the_files_agree_with_each_other(written):
    result, folder = written
    data = read_data(folder / "cross_data_001.txt").set_index("Progeny")
    markers, qtl = counts(folder / "cross_mrk_001.txt"), counts(folder / "cross_qtl_001.txt")
    effects, young = by_allele(folder / "effect_qtl_001.txt"), data[data["G"] >= 2]
    assert np.array_equal(markers, result.genotypes.counts()) and markers.index.equals(young.index)
    assert np.allclose(young["Homo"], (markers != 1).mean(axis=1), atol=1e-6)
    assert np.allclose(young["QTL"], qtl @ effects[2] + (2 - qtl) @ effects[1], atol=1e-5)
    assert np.allclose(data["Phen"], data["Res"] + data["Polygene"] + data["QTL"], atol=1e-5)
    assert np.allclose(result.truth["tbv"], data["Polygene"] + data["QTL"], atol=1e-5)
    assert data["NMPrg"].sum() == 2 * (data.query("G > 0")["Sex"] == "M").sum()

    last = qtl[young["G"] == 3]
    assert np.allclose(
        by_allele(folder / "cross_freq_mrk_001.txt")[2][240:], markers.loc[last.index].mean() / 2, atol=1e-6
    )
    variances = [float(row.split()[3]) for row in rows(folder / "cross_freq_qtl_001.txt")[6:]]
    assert np.allclose(variances, (last * (effects[2] - effects[1])).var(), atol=1e-5)
    statistics = pd.read_csv(folder / "cross_stat_001.txt", sep=r"\s+", skiprows=1)
    assert np.allclose(statistics[["F", "Phen"]], data.groupby("G")[["F", "Phen"]].mean(), atol=1e-5)


def test_the_lowest_phenotypes_of_a_generation_are_the_zeros(written):
    result, folder = written
    data = read_data(folder / "cross_data_001.txt").query("G > 0")
    assert result.records["y"].tolist() == (data.groupby("G")["Phen"].rank() > round(0.07 * 120)).tolist()


def test_the_bim_holds_the_map(written):
    _, folder = written
    bim, linkage = (
        pd.read_csv(folder / "../csv/genotypes.bim", sep="\t", header=None),
        read_data(folder / "lm_mrk_001.txt"),
    )
    assert bim[1].equals(linkage["ID"]) and bim[0].tolist() == [1] * 100 + [2] * 100 + [3] * 40
    assert np.allclose(bim[2], linkage["Position"], atol=1e-5) and np.allclose(bim[3], 1e6 * bim[2], atol=1.1)
    assert read_data(folder / "lm_qtl_001.txt")["Position"].tolist() == [10, 40.5, 70] * 2


def test_the_columns_stand_where_qmsim_puts_them(written, shared):
    def points(line):
        return [match.start() for match in re.finditer(r"[.:]|(?<= )[MF] ", line)]

    for kind in ("freq_mrk", "freq_qtl", "lm_mrk", "lm_qtl", "data"):
        real, ours = (
            next(folder.glob(f"{prefix * ('lm' not in kind)}{kind}_001.txt")).read_text().splitlines()
            for folder, prefix in ((shared / "reference/qmsim/output/small", "p1_"), (written[1], "cross_"))
        )
        assert ours[0].startswith(real[0])
        assert all(a == b for a, b in zip(points(ours[1]), points(real[1]), strict=False)) and points(ours[1])


def test_real_qmsims_ebv_solve_our_equations_but_for_the_mean(shared):
    data = read_data(shared / "reference/qmsim" / QZWSLRM[1])
    columns = {"sire": data["Sire"] - 1, "dam": data["Dam"] - 1, "generation": data["G"]}
    animals = pd.DataFrame(columns | {"liability": data["Phen"], "tbv": data["QTL"]})
    population = Population(animals, None, None, None, parse({"trait.heritability": 0.1}).components, None)
    ours, ratio = liability_blup(population, "newest")["ebv"], 0.9 / data["QTL"][data["G"] == 10].var()
    for ebv, mean in ((data["Final_EBV"], 0), (ours, (data["Phen"] - ours).mean())):
        residuals = (data["Phen"] - mean - ebv).fillna(0)
        assert np.allclose(ratio * population.pedigree.inverse @ ebv, residuals, rtol=0, atol=1e-3)
    assert np.allclose(population.pedigree.inbreeding, data["F"], rtol=0, atol=1e-6)


def test_real_qmsim_lies_within_our_replicates(shared, tmp_path):
    """With a short history and few loci; benchmarks/qmsim.py keeps the file's own."""
    prm, real = (shared / "reference/qmsim" / name for name in QZWSLRM)
    changes = {
        "history.sizes": [[0, 1000]],
        "history.last_male_share": 0.5,
        "genome.qtl": 1500,
        "genome.snps": 30,
    }
    ours = replicate_trends(prm, 8, tmp_path, changes)
    table = distances(ours, trends(read_data(real)))
    assert table["within"].drop("homozygosity of the founders").all(), table
