"""A small QMSim parameter file, and ways to read and spoil one. benchmarks/qmsim.py uses them too."""

import re

import numpy as np
import pandas as pd
from scipy import stats

from simlib.commands.simulations.verbs import simulate
from simlib.errors import InputError
from simlib.io.qmsim.keywords import HINTS, KEYWORDS
from simlib.runner.scenarios import load_study

QZWSLRM = ("prm/qzwslrm_test.prm", "output/qzwslrm_test/p1_data_001.txt.gz")  # and real QMSim's output
PRM = """title = "Two lines // and their cross; a test";
nrep = 2; h2 = 0.4; qtlh2 = 0.3; phvar = 25;
begin_hp;
  hg_size = 100 [0]  // a comment inside a statement
            200 [10];
  nmlhg = 40;
end_hp;
begin_pop = "high";
  begin_founder; male [n = 5, pop = "hp", select = tbv /h]; female [n = 30, pop = "hp"]; end_founder;
  ls = 2 4 [0.5];
  pmp = 0.5 /fix_litter;
  ng = 2;
  md = p_assort /phen;
  sr = 1; dr = 0.5;
  sd = phen /h;
  cd = age;
  begin_popoutput; data /gen 2; genotype /gen 1; end_popoutput;
end_pop;
begin_pop = "cross";
  begin_founder;
    male [n = 6, pop = "high", gen = 2];
    female [n = 10, pop = "high", gen = 1, select = phen /l];
    female [n = 50, pop = "hp"];
  end_founder;
  ls = 2; ng = 3; md = minf; sr = 0.5; dr = 0.2; sd = ebv /h; cd = ebv /l;
  ebv_est = blup /true_av;
  begin_popoutput;
    data; stat; genotype /snp_code /gen 2 3; allele_freq /gen 0 3; ld /maft 0.1 /gen 3;
  end_popoutput;
end_pop;
begin_genome;
  begin_chr = 2;
    chrlen = 80; nmloci = 100; mpos = even; nma = all 2; maf = rnd;
    nqloci = 3; qpos = pd 10 40.5 70; nqa = all 2; qaf = eql; qae = rndg 0.4;
  end_chr;
  begin_chr = 1; chrlen = 50; nmloci = 40; mpos = rnd; maf = rnd; nqloci = 0; end_chr;
  mmutr = 2.5e-5 /recurrent;
end_genome;
begin_output; linkage_map; allele_effect; hp_stat; monitor_hp_homo /freq 5; end_output;
"""

WORDS = [
    *re.findall(r'"\w+"|/?\w+|[;=\[\],]', PRM),
    *(keyword for block in KEYWORDS.values() for keyword in block),
    *HINTS,
    *(
        "-1",
        "0.999",
        "1e999",
        "1e12",
        "9" * 400,
        "nan",
        '"',
        '""',
        '"../x"',
        "/*",
        "*/",
        "//",
        "\0",
        "é",
        "٣",
    ),
    *(
        "rnd_ug",
        "maxf",
        "n_assort",
        "rnd1",
        "rndn",
        "/fix",
        "/nmrk",
        "/nqtl",
        "select_seg_loci;",
        "no_male_rec;",
    ),
]


def read_data(path):
    return pd.read_csv(path, sep=r"\s+", na_values="---")


def trends(data):
    """What a QMSim data file of ten generations says about gain, inbreeding and accuracy."""
    data = data.assign(tbv=data["QTL"] + data["Polygene"])
    means = data.groupby("G")[["tbv", "F", "Homo"]].mean()
    accuracy = data.groupby("G")["tbv"].corr(data["Final_EBV"])
    return pd.Series(
        {
            "gain to generation 5": means["tbv"][5] - means["tbv"][0],
            "gain to generation 10": means["tbv"][10] - means["tbv"][0],
            "inbreeding in generation 8": means["F"][8],
            "inbreeding in generation 10": means["F"][10],
            "accuracy, mean of generations 1 to 9": accuracy[1:10].mean(),
            "accuracy in generation 10": accuracy[10],
            "homozygosity of the founders": means["Homo"][0],
        }
    )


def replicate_trends(prm, count, folder, changes):
    rows = []
    for number in range(1, count + 1):
        reports = [{"item": "data"}, {"item": "ebv"}]
        settings = changes | {"first_replicate": number, "breeding.reports": reports}
        simulate(prm, out=folder, settings=settings, format="qmsim")
        rows.append(trends(read_data(folder / f"p1_data_{number:03}.txt")))
    return pd.DataFrame(rows)


def distances(ours, real):
    """Real QMSim's one replicate against the 99% prediction interval for one more of ours."""
    table = ours.agg(["mean", "std", "min", "max"]).T.assign(qmsim=real)
    table["t"] = (real - table["mean"]) / (table["std"] * np.sqrt(1 + 1 / len(ours)))
    return table.assign(within=table["t"].abs() < stats.t.ppf(0.995, len(ours) - 1))


def spoiled(rng):
    """PRM with a few words dropped, added or replaced. Half the time only numbers change."""
    pieces = re.findall(r"\s+|[\w.]+|.", PRM)
    numbers = [k for k, piece in enumerate(pieces) if piece[0].isdigit()]
    gentle = rng.random() < 0.5
    for _ in range(rng.integers(1, 4)):
        if gentle:
            pieces[rng.choice(numbers)] = str(rng.choice(["0", "1", "2", "7", "0.01", "0.99", "1e12"]))
        else:
            place, word = rng.integers(len(pieces)), WORDS[rng.integers(len(WORDS))]
            pieces[place] = ["", word, f" {word} {pieces[place]}"][rng.integers(3)]
    return "".join(pieces)


def outcome(seed, folder, simulated):
    """What becomes of a spoiled file. Any error but InputError gets out."""
    path = folder / "spoiled.prm"
    path.write_text(spoiled(np.random.default_rng(seed)), encoding="utf-8")
    try:
        simulate(path, out=folder / "out", format="qmsim") if simulated else load_study(path)
    except InputError:
        return "refused"
    return "accepted"
