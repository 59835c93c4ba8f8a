import numpy as np
import pytest

from simlib.errors import InputError
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.quality_limits import QualityLimits
from simlib.io.log import Log
from simlib.io.pedigree import read_pedigree
from simlib.io.quality import control_quality
from tests.commands.herd import make_herd


def packed(counts, ids=None):
    ids = np.array([f"a{k}" for k in range(len(counts))], object) if ids is None else ids
    return Genotypes.from_counts(ids, np.arange(counts.shape[1]).astype(str), counts)


def faults(findings, kind):
    rows = findings[(findings["kind"] == kind) & (findings["action"] == "dropped")]
    return dict(zip(rows["id"], rows["reason"], strict=True))


@pytest.fixture
def herd():
    _, pedigree, genotypes = make_herd(snps=600)
    return (
        genotypes.iloc[:, 1:].to_numpy(np.uint8).copy(),
        genotypes["id"].to_numpy(object),
        read_pedigree(pedigree, Log()).pedigree,
    )


def test_filters_match_the_textbook():
    rng = np.random.default_rng(1)
    counts = rng.binomial(2, rng.uniform(0, 0.5, 333), (150, 333))
    counts[:, :20] = 2 * (counts[:, :20] > 0)
    counts[rng.random(counts.shape) < rng.uniform(0, 0.12, (150, 1)) + rng.uniform(0, 0.05, 333)] = MISSING
    calls = np.where(counts == MISSING, np.nan, counts)
    snps = (counts != MISSING).mean(axis=0) >= 0.9 - 1e-12
    animals = (counts[:, snps] != MISSING).mean(axis=1) >= 0.9
    p = np.nanmean(calls[animals], axis=0) / 2
    heterozygous = (calls[animals] == 1).sum(axis=0) / (counts[animals] != MISSING).sum(axis=0)
    snps &= (np.minimum(p, 1 - p) >= 0.05) & (np.abs(heterozygous - 2 * p * (1 - p)) <= 0.15)
    kept, findings = control_quality(packed(counts))
    np.testing.assert_array_equal(kept.counts(), counts[animals][:, snps])
    assert len(findings) == (~snps).sum() + (~animals).sum()
    assert findings.groupby(["kind", "reason"]).ngroups == 4


def test_a_clean_herd_keeps_every_animal(herd):
    counts, ids, pedigree = herd
    assert faults(control_quality(packed(counts, ids), pedigree)[1], "animal") == {}


def test_conflicts_blame_the_wrong_sample(herd):
    counts, ids, pedigree = herd
    counts[[0, -1]] = np.random.default_rng(2).binomial(2, 0.5, (2, 600))  # a sire, and a youngster
    found = faults(control_quality(packed(counts, ids), pedigree)[1], "animal")
    assert found == dict.fromkeys(ids[[0, -1]], "parent-offspring conflict")


def test_the_parents_tell_whose_a_shared_sample_is(herd):
    counts, ids, pedigree = herd
    counts[-1] = counts[-2]
    kept, findings = control_quality(packed(counts, ids), pedigree)
    assert list(kept.ids) == list(ids[:-1])
    assert set(findings["id"][findings["reason"] == "duplicate"]) == set(ids[-2:])


def test_duplicates_are_found_despite_errors_and_gaps():
    rng = np.random.default_rng(3)
    counts = rng.binomial(2, rng.uniform(0.1, 0.5, 2000), (1000, 2000))
    counts[900:] = np.where(rng.random((100, 2000)) < 0.02, rng.integers(0, 3, (100, 2000)), counts[:100])
    counts[rng.random(counts.shape) < 0.06] = MISSING
    found = faults(control_quality(packed(counts))[1], "animal")
    assert found == {f"a{k}": "duplicate" for k in (*range(100), *range(900, 1000))}


def test_sibs_of_an_inbred_line_are_not_duplicates():
    rng = np.random.default_rng(4)
    lines = 2 * rng.integers(0, 2, (4, 5000))
    counts = np.repeat(lines, 25, axis=0)
    counts[:, :50] = rng.binomial(2, 0.5, (100, 50))  # sibs agree at over 99% of the SNP
    assert faults(control_quality(packed(counts), None, QualityLimits(hwe=1))[1], "animal") == {}


def test_nothing_left_is_refused():
    with pytest.raises(InputError, match=r"no SNP passes.*minor allele frequency: 9"):
        control_quality(packed(np.zeros((5, 9), np.uint8)))
