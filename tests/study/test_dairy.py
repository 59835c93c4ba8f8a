import numpy as np
import pandas as pd
import pytest

import simlib
from simlib.commands.simulations.verbs import run
from simlib.errors import InputError
from simlib.runner import replicate
from simlib.runner.gathered import Gathered
from simlib.runner.parsing import parse
from simlib.runner.scenarios import load_study
from simlib.studies.mastitis.paper import RANKING
from simlib.studies.mastitis.report import TABLES, ranking, study_tables
from simlib.studies.mastitis.steps import population_of

SMALL = {
    "replicates": 1,
    "genome": {"karyotype": [100] * 5, "map": "physical", "snps": 900, "qtl": 200},
    "history.sizes": [[0, 300], [30, 100], [31, 400]],
    "trait": {"heritability": 0.3, "incidence": 0.3},
    "dairy": {
        **{"sires": 200, "genotyped": 150, "records": 4000, "training_records": 3000, "herd_years": 42},
        **{"proven_sires": 50, "proven_records": 2800, "proven_training_records": 2100},
        **{"snps": 200, "dense_snps": 500, "cell_score_sire_variance": 0.2},
    },
    "comparison": {"effective_size": 20, "training_daughters": 0, "validation_daughters": 5},
}


def population(**changes):
    settings = parse(load_study("gaddis2015", SMALL | changes).scenarios[0].resolved)
    return population_of(settings, 1, *replicate.history(settings, 1)), settings


def test_the_population_has_the_shape_asked_for():
    found, _ = population()
    for data, counts in (
        (found.dataset(), (4000, 3000, 200, 150, 200)),
        (found.dataset(15), (2800, 2100, 50, 50, 200)),
        (found.dataset(15, "dense"), (2800, 2100, 50, 50, 500)),
    ):
        records, genotypes = data.records, data.genotypes
        sizes = len(records), (records["year"] < 2009).sum(), records["sire"].nunique()
        assert (*sizes, len(genotypes), len(genotypes.snps)) == counts
    assert found.daughters["mastitis"].mean() == 0.3
    assert found.daughters["year_season"].nunique() == 52
    assert (found.daughters.groupby("herd_year")["year"].nunique() == 1).all()
    ordinary, dense = found.dataset(15).genotypes, found.dataset(15, "dense").genotypes
    assert np.array_equal(dense.take_snps(np.isin(dense.snps, ordinary.snps)).counts(), ordinary.counts())


def test_genotypes_and_records_follow_the_pedigree_and_the_covariances():
    large = {"sires": 2000, "genotyped": 2000, "records": 40_000, "training_records": 30_000}
    large |= {"proven_sires": 200, "proven_records": 20_000, "proven_training_records": 15_000}
    found, settings = population(dairy=SMALL["dairy"] | large)
    bulls, counts = found.bulls, found.panels["ordinary"].counts().astype(int)
    sons = np.flatnonzero(bulls["sire"] >= 200)
    assert len(sons) > 500
    assert np.abs(counts[sons - 200] - counts[bulls["sire"][sons] - 200]).max() == 1

    values = bulls[["mastitis", "cell_score"]].to_numpy()
    mendelian = values[200:] - values[bulls["sire"][200:]] / 2 - values[bulls["grandsire"][200:]] / 4
    expected = settings.dairy.covariances(0.3)
    assert np.cov(mendelian.T)[np.triu_indices(2)] == pytest.approx(
        4 * 11 / 16 * np.array(expected["genetic"]), rel=0.2
    )
    daughters = found.daughters
    rest = daughters["cell_score"] - values[daughters["sire"], 1] / 2
    within = rest.groupby([daughters["herd_year"], daughters["year_season"]]).var().mean()
    assert within == pytest.approx(1.62, rel=0.03)


@pytest.mark.parametrize(
    ("study", "changes", "message"),
    [
        ("gaddis2015", {"breeding.selection": "ebv"}, "breeding.selection is not a setting"),
        ("demo", {"dairy.sires": 100}, "dairy.sires is not a setting"),
        ("gaddis2015", {"dairy.sires": 1000, "dairy.genotyped": 500}, "fewer than dairy.least_daughters"),
        ("gaddis2015", {"dairy.split_year": 2013}, "dairy.split_year"),
    ],
)
def test_impossible_settings_are_refused(study, changes, message):
    with pytest.raises(InputError, match=message):
        load_study(study, changes)


@pytest.mark.parametrize(
    ("leads", "verdict"),
    [
        ((0.03, 0.03), "holds"),
        ((-0.03, -0.03), "reversed"),
        ((0.01, 0.01), "within noise"),
        ((0.1, -0.02), "within noise"),
    ],
)
def test_a_ranking_needs_a_lead_beyond_both_kinds_of_noise(leads, verdict):
    rows = [
        ("base", *pair, measure, lead, 0.01)
        for pair in RANKING
        for measure in ("accuracy", "chi_square")
        for lead in leads
    ]
    table = ranking(
        pd.DataFrame(rows, columns=["scenario", "data", "model", "rival", "measure", "lead", "se"])
    )
    assert set(table["verdict"]) == {verdict}
    assert ("full", "single-step", "BayesA") in RANKING and len(RANKING) == 12


def test_the_study_runs_and_equals_simulate_then_fit(tmp_path):
    out = run("gaddis2015", out=tmp_path / "study", cores=1, settings=SMALL)
    statistics = pd.read_csv(out / "statistics.csv")
    accuracy = statistics[statistics["statistic"] == "accuracy"].set_index(["data", "model"])["true"]
    assert len(accuracy["full"]) == len(accuracy["restricted"]) == 7 + 2
    assert accuracy["full"].min() > 0.2
    assert pd.read_csv(out / "table4.csv")["paper"].count() == 0  # this is not the paper's design
    found = Gathered(load_study("gaddis2015", SMALL), out)
    assert study_tables({name: found.table(name) for name in TABLES})["table4"]["paper"].count() == 21
    assert pd.read_csv(out / "generations.csv")["incidence"].mean() == pytest.approx(0.3, abs=0.1)
    assert "The data are simulated" in (out / "report.html").read_text(encoding="utf-8")

    files = tmp_path / "files"
    simlib.simulate("gaddis2015", out=files, settings=SMALL)
    fit = simlib.fit(
        files / "records.csv",
        pedigree=files / "pedigree.csv",
        id="sire",
        trait=["mastitis:binary"],
        fixed=["year_season"],
        random=["herd_year"],
        sire_model=True,
    )
    table = pd.read_csv(out / "table2.csv").set_index(["data", "model", "records", "trait"]).sort_index()
    ours = table.loc["full", "pedigree", "whole", "mastitis"].set_index("component")["estimate"]
    assert fit.variances.set_index("component")["estimate"][ours.index].to_numpy() == pytest.approx(
        ours, abs=1e-3
    )
