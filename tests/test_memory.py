import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from simlib import control_groups
from simlib.cli import main
from simlib.errors import TooLargeError
from simlib.genetics.dense_h import dense_h
from simlib.genetics.partition import Partition
from simlib.genetics.pedigree import Pedigree
from simlib.io.genotypes.bed import MAGIC
from simlib.io.genotypes.read import read_genotypes
from simlib.io.log import Log
from simlib.models.engine import fit_dataset
from simlib.models.spec import Model, Trait
from simlib.numerics import memory
from tests import twins
from tests.commands.herd import write_herd

SICK = ["--trait", "sick:binary"]


def test_a_fit_that_cannot_fit_is_refused_with_its_need(monkeypatch):
    data = twins.flock(1)
    monkeypatch.setattr(memory, "limit", lambda: 1e7)
    with pytest.raises(TooLargeError, match=r"needs about \d+\.\d GB"):
        fit_dataset(data, Model("id", (Trait("weight"),)))


@pytest.mark.parametrize(
    ("membership", "caps"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": "123456789", "slurm/job/step/memory.max": "max"}),
        ("4:memory:/slurm/job\n1:cpu:/other\n0::/", {"memory/slurm/job/memory.limit_in_bytes": "123456789"}),
        ("4:memory:/docker/unseen\n0::/", {"memory/memory.limit_in_bytes": "123456789"}),
    ],
    ids=["version 2", "version 1", "container"],
)
def test_the_limit_is_the_control_groups(membership, caps, tmp_path, monkeypatch):
    for name, text in (caps | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(control_groups, "_GROUPS", tmp_path)
    monkeypatch.setattr(control_groups, "_MEMBERSHIP", tmp_path / "cgroup")
    assert memory.limit() == 123456789


def unread_bed(folder, animals, snps):
    """A .bed file with no calls in it, which would be refused as cut short if it were read."""
    (folder / "chip.fam").write_text("".join(f"0 a{k} 0 0 0 -9\n" for k in range(animals)))
    (folder / "chip.bim").write_text("".join(f"1 s{k} 0 0 A B\n" for k in range(snps)))
    (folder / "chip.bed").write_bytes(MAGIC)
    return ["--genotypes", str(folder / "chip.bed")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_under_a_real_cap_a_fit_is_refused_before_the_genotypes_are_read(tmp_path):
    files = [*write_herd(tmp_path), *unread_bed(tmp_path, 135_000, 42_000)]
    command = [sys.executable, "-m", "simlib", "fit", *files, *SICK, "--out", str(tmp_path / "out")]
    capped = ["bash", "-c", 'ulimit -v 4000000 && exec "$@"', "bash", *command]
    run = subprocess.run(capped, capture_output=True, text=True)
    assert run.returncode == 2, run.stderr
    assert float(re.search(r"135,000 genotyped animals needs about ([\d.]+) GB", run.stderr)[1]) > 5.6
    assert not (tmp_path / "out").exists()


def test_a_refusal_of_exact_sds_names_the_way_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(memory, "limit", lambda: 8e9)
    command = [
        "fit",
        *write_herd(tmp_path),
        *unread_bed(tmp_path, 18_000, 100),
        *SICK,
        "--out",
        str(tmp_path),
    ]
    assert main(command) == 2
    assert "--approximate-sd needs 10.4 GB less" in capsys.readouterr().err
    assert main([*command, "--approximate-sd"]) == 2
    assert "cut short" in capsys.readouterr().err


def test_a_dense_h_counts_the_ungenotyped_animals_of_its_tail(monkeypatch):
    data = twins.flock(1, size=150, sires=30, genotyped=0.2)
    genotyped = Partition(data.pedigree, data.genotypes.ids).genotyped
    monkeypatch.setattr(memory, "limit", lambda: 1e7)
    with pytest.raises(TooLargeError, match=r"genotyped animals and [1-9]\d* of their relatives"):
        dense_h(data.pedigree.inverse, genotyped, data.pedigree.block(genotyped), 1, 1)


def test_the_shares_of_many_groups_are_refused_before_they_are_traced(monkeypatch):
    animals, groups = 100_000, 2000
    parents = -2 - np.arange(animals) % groups
    pedigree = Pedigree(
        np.arange(animals).astype(str), parents, parents, groups=tuple(map(str, range(groups)))
    )
    monkeypatch.setattr(memory, "limit", lambda: 3e9)
    with pytest.raises(TooLargeError, match="2,000 unknown-parent groups through 100,000 animals"):
        _ = pedigree.group_shares


def test_a_text_file_is_refused_while_it_is_read(tmp_path, monkeypatch):
    pd.DataFrame(np.ones((200, 5), int)).add_prefix("s").rename_axis("id").to_csv(tmp_path / "calls.csv")
    monkeypatch.setattr(memory, "limit", lambda: 1e7)
    with pytest.raises(TooLargeError, match="just the first 64 animals"):
        read_genotypes([tmp_path / "calls.csv"], Log())
