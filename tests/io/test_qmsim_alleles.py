"""What real runs of QMSim 1.10 show of its draws and defaults, and loci of several alleles."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simlib
from simlib.io.log import InputWarning
from simlib.runner import replicate
from simlib.runner.parsing import parse
from simlib.runner.scenarios import load_study
from simlib.simulation.diversity import frequencies
from simlib.simulation.theory import heterozygosities
from tests.io.qmsim_files import read_data
from tests.io.test_qmsim_output import by_allele

PLAIN = """h2 = {h2}; qtlh2 = {h2}; phvar = 1; seed = "seed.prv";
begin_hp; hg_size = {sizes}; end_hp;
begin_pop = "p1";
  begin_founder; male [n = 10, pop = "hp"]; female [n = 40, pop = "hp"]; end_founder;
  {population}
  begin_popoutput; data; genotype /snp_code; allele_freq /gen 0; end_popoutput;
end_pop;
begin_genome;
  begin_chr = 4;
    chrlen = 100; nmloci = {loci}; mpos = even; nma = {nma}; maf = {maf};
    nqloci = {loci}; qpos = rnd; nqa = {nqa}; qaf = {maf}; qae = {qae};
  end_chr;
  {mutation}
end_genome;
begin_output; linkage_map; allele_effect; hp_stat; monitor_hp_homo; end_output;
/
"""
DEFAULTS = {"h2": 0.3, "sizes": "400 [0]", "population": "ng = 0;", "loci": 5, "mutation": ""}
DEFAULTS |= {"nma": "all 2", "nqa": "all 2", "maf": "eql", "qae": "rndn"}


def saved(folder, **values):
    (folder / "plain.prm").write_text(PLAIN.format(**DEFAULTS | values))
    return folder / "plain.prm"


def written(folder, **values):
    simlib.simulate(saved(folder, **values), out=folder / "out", format="qmsim")
    return folder / "out"


def test_an_effect_is_drawn_for_each_allele(tmp_path):
    """QMSim has 23% of the gamma's differences below a tenth of their RMS, and a uniform kurtosis of 2.40."""
    differences = {}
    for name, qae in (("gamma", "rndg 0.4"), ("uniform", "rnd")):
        effects = by_allele(written(tmp_path, loci=2500, qae=qae) / "effect_qtl_001.txt")
        differences[name] = effects[2] - effects[1]
    gamma = differences["gamma"]
    assert (gamma.abs() < 0.1 * np.sqrt((gamma**2).mean())).mean() == pytest.approx(0.23, abs=0.02)
    assert stats.kurtosis(differences["uniform"], fisher=False) == pytest.approx(2.4, abs=0.1)


def test_a_weight_is_drawn_for_each_alleles_frequency(tmp_path):
    """QMSim has a mean 2pq of 0.388, and 5.6% of the markers below a minor allele frequency of 0.05."""
    settings = parse(
        load_study(saved(tmp_path, sizes="2000 [0]", loci=1000, maf="rnd")).scenarios[0].resolved
    )
    genome, haplotypes = replicate.history(settings, 1)
    p = frequencies(haplotypes, genome.columns)
    assert np.mean(2 * p * (1 - p)) == pytest.approx(0.388, abs=0.007)
    assert np.mean(np.minimum(p, 1 - p) < 0.05) == pytest.approx(0.056, abs=0.012)


def test_even_loci_reach_both_ends_and_litters_round_their_males_up(tmp_path):
    out = written(tmp_path, population="ng = 1; ls = 3 1 [0.5]; pmp = 0.5 /fix_litter;")
    assert read_data(out / "lm_mrk_001.txt")["Position"][:5].tolist() == [0, 25, 50, 75, 100]
    litters = read_data(out / "p1_data_001.txt").query("G == 1").groupby("Dam")["Sex"]
    assert set(litters.agg(lambda sexes: "".join(sorted(sexes)))) == {"FMM", "M"}


def test_all_parents_are_replaced_as_far_as_there_are_candidates(tmp_path):
    with pytest.warns(InputWarning, match="fewer were culled"):
        data = read_data(written(tmp_path, h2=1, population="ng = 6; ls = 2; sd = ebv;") / "p1_data_001.txt")
    born = data.set_index("Progeny")["G"]
    for generation, young in data.query("G > 1").groupby("G"):
        daughters = ((data["G"] == generation - 1) & (data["Sex"] == "F")).sum()
        assert (born[young["Sire"]] == generation - 1).all() and young["Dam"].nunique() == 40
        assert (born[young["Dam"].unique()] == generation - 1).sum() == min(daughters, 40)
    assert (data["Res"] == 0).all()


def pairs(path):
    """Animals by loci by (paternal, maternal)."""
    table = np.loadtxt(path, int, skiprows=1)[:, 1:]
    return table.reshape(len(table), -1, 2)


def test_several_alleles_are_inherited_and_their_effects_add_up(tmp_path):
    values = {"nma": "all 5", "nqa": "rnd 2 3 4", "maf": "rnd", "loci": 10, "mutation": "qmutr = 0.002;"}
    out = written(tmp_path, sizes="200 [0] 200 [20]", population="ng = 2; ls = 4;", **values)
    data, effects = read_data(out / "p1_data_001.txt"), by_allele(out / "effect_qtl_001.txt").to_numpy()
    markers, qtl = pairs(out / "p1_mrk_001.txt"), pairs(out / "p1_qtl_001.txt")
    assert markers.shape == qtl.shape == (370, 40, 2) and markers.max() == 5 < qtl.max()
    assert effects[np.arange(40)[:, None], qtl - 1].sum(axis=(1, 2)) == pytest.approx(data["QTL"], abs=1e-5)
    assert (markers[..., 0] == markers[..., 1]).mean(axis=1) == pytest.approx(data["Homo"], abs=1e-6)
    for loci in (markers, qtl):
        for side, parent in enumerate(("Sire", "Dam")):
            assert (loci[50:, :, side, None] == loci[data[parent][50:] - 1]).any(axis=2).all()
    listed = by_allele(out / "p1_freq_mrk_001.txt").to_numpy()
    assert listed == pytest.approx((markers[:50, ..., None] == np.arange(1, 6)).mean(axis=(0, 2)), abs=1e-6)
    assert len(read_data(out / "lm_qtl_001.txt")) == 40


@pytest.mark.parametrize(("nma", "option", "alleles"), [("all 4", "/recurrent", 4), ("all 1", "", np.inf)])
def test_mutation_and_drift_leave_the_expected_homozygosity(tmp_path, nma, option, alleles):
    out = written(tmp_path, sizes="100 [0] 100 [300]", loci=250, nma=nma, mutation=f"mmutr = 0.002 {option};")
    found, listed = (
        pd.read_csv(out / f"hp_{name}_001.txt", sep=r"\s+", skiprows=1) for name in ("stat", "homo")
    )
    *_, expected = heterozygosities([100] * 301, 0.002, 0.75 if option else 0, alleles)
    assert listed["Homo_mrk"].iloc[-1] == pytest.approx(1 - expected, abs=1e-6)
    assert found["Homo"][0] == pytest.approx(1 - expected, abs=4 * 0.2 / np.sqrt(1000))
    # Kimura and Crow's balance, 1 / (1 + 4Nu), is nearly reached.
    assert alleles == 4 or 1 - expected == pytest.approx(1 / 1.8, abs=0.04)


def test_the_real_file_with_several_alleles_runs(shared, tmp_path):
    simlib.simulate(shared / "reference/qmsim/prm/small.prm", out=tmp_path, format="qmsim")
    real = shared / "reference/qmsim/output/small"
    assert pairs(tmp_path / "p1_qtl_001.txt").shape == pairs(real / "p1_qtl_001.txt").shape
    ours, theirs = (
        (folder / "effect_qtl_001.txt").read_text().splitlines()[1:] for folder in (tmp_path, real)
    )
    assert {len(line) for line in ours} <= {len(line) + 3 * line.count(":") for line in theirs}
