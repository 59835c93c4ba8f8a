"""Damage valid input files at random. A reader may accept the result or raise InputError, and nothing else.

Run from the root: python benchmarks/fuzz_readers.py [ROUNDS] [SEED]
"""

import gzip
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.commands.own_data.load import load
from simlib.commands.own_data.split import split_records
from simlib.commands.own_data.verb_options import ValidateOptions
from simlib.errors import InputError
from simlib.io.genotypes import read_genotypes
from simlib.io.log import InputWarning, Log
from simlib.io.plink import write_bed
from simlib.io.solutions import read_ebv

PIECES = [
    *(bytes([byte]) for byte in b"\n\r\t ,;|\"'#.-+=:/\0\xff0123459"),
    *(
        text.encode()
        for text in ("NA", "id", "sire", "1e+400", "1e+05", "-1", "\u00b2", "\u0663", "\u00a0", "\ufeff")
    ),
    b"9" * 5000,
]


def samples(folder: Path) -> dict[str, str]:
    """Write one valid file of each kind, and return each one's role."""
    rng = np.random.default_rng(0)
    ids = [f"a{k}" for k in range(9)]
    counts = rng.integers(0, 3, (9, 4))
    records = pd.DataFrame(
        {"id": ids, "h": list("ABC") * 3, "x": rng.normal(size=9).round(2), "y": [0, 1, 1] * 3}
    )
    records["born"] = [f"202{k // 3}-01-1{k}" for k in range(9)]
    pedigree = pd.DataFrame({"id": ids, "sire": ["0", "0", *["a0"] * 7], "dam": ["0", "0", *ids[1:8]]})
    table = pd.DataFrame(counts, pd.Index(ids, name="id"), list("pqrs"))
    digits = "".join(f"{a} {''.join(map(str, row))}\n" for a, row in zip(ids, counts, strict=True))
    sites = "".join(
        f"1\t{k}\t.\tA\tC\t.\t.\t.\tGT\t" + "\t".join(["0/0", "0/1", "1|1"][c] for c in counts[:, k]) + "\n"
        for k in range(4)
    )
    texts = {
        "records.csv": records.to_csv(index=False),
        "records.txt": records.to_csv(index=False, sep=" ", decimal=","),
        "pedigree.csv": pedigree.to_csv(index=False, sep=";"),
        "pedigree.txt": pedigree.assign(code=3).to_csv(index=False, header=False, sep=" "),
        "genotypes.csv": table.to_csv(),
        "genotypes.txt": digits,
        "genotypes.mrk": "ID Genotypes (paternal allele\n"
        + (table.clip(0, 1) + 1).to_csv(sep=" ", header=False),
        "genotypes.vcf": "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
        + "\t".join(ids)
        + "\n"
        + sites,
        "focal.txt": "\n".join(ids[6:]),
        "ebv.csv": records[["id", "x"]].to_csv(index=False, header=["id", "ebv"]),
        "ebv.solutions": "trait/effect level solution\n" + "".join(f"1 2 {k} 0.{k}\n" for k in range(1, 10)),
        "renadd02.ped": "".join(f"{k} 0 0 3 0 0 1 0 0 {a}\n" for k, a in enumerate(ids, 1)),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    records.to_excel(folder / "records.xlsx", index=False)
    (folder / "records.gz").write_bytes(gzip.compress(texts["records.csv"].encode(), mtime=0))
    write_bed(read_genotypes(table, Log()), folder / "genotypes.bed")
    return {path.name: path.stem.replace("renadd02", "pedigree") for path in sorted(folder.iterdir())}


def damage(data: bytes, rng: random.Random) -> bytes:
    """One to four cuts, insertions, copies or replacements."""
    for _ in range(rng.randint(1, 4)):
        at, span, piece = rng.randint(0, len(data)), rng.choice([1, 1, 2, 5, 30]), rng.choice(PIECES)
        front, back = data[:at], data[at:]
        changes = [
            piece + back,
            piece + back[span:],
            back[span:],
            back[:span] + back,
            back.replace(back[:1], piece[:9]),
        ]
        data = rng.choice([front + change for change in changes] * 3 + [front, back])
    return data


def read(folder: Path, name: str, role: str) -> None:
    """Everything that the verbs do before they fit."""
    if role == "ebv" or name.startswith("renadd"):
        read_ebv(folder / (name if role == "ebv" else "ebv.solutions"), Log())
    files = {kind: folder / f"{kind}.csv" for kind in ("records", "pedigree", "genotypes")} | {
        role: folder / name
    }
    model = {"id": "id", "trait": ["y:binary", "x"], "fixed": "h", "hwe": 1}
    split = {"split_by": "born", "from_": "2022", "focal": files.get("focal")}
    options = ValidateOptions.of(
        {"pedigree": files["pedigree"], "genotypes": files["genotypes"], **model, **split}
    )
    split_records(load(files["records"], options, "born"), options)


def main(rounds: int = 20_000, seed: int = 1) -> None:
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", InputWarning)
    rng, outcomes, crashes = random.Random(seed), Counter[str](), {}
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        roles = samples(folder)
        for name, role in roles.items():
            read(folder, name, role)
        for _ in range(rounds):
            path = folder / rng.choice(list(roles))
            valid = path.read_bytes()
            path.write_bytes(damaged := damage(valid, rng))
            try:
                read(folder, path.name, roles[path.name])
                outcomes["accepted"] += 1
            except InputError:
                outcomes["refused"] += 1
            except Exception as error:
                outcomes["crashed"] += 1
                frame = [f for f in traceback.extract_tb(error.__traceback__) if "simlib" in f.filename][-1]
                crashes[f"{Path(frame.filename).name}:{frame.lineno}"] = (
                    f"{error!r:.150}\n  {path.name}: {damaged[:200]!r}"
                )
            path.write_bytes(valid)
    print(dict(outcomes), *(f"{where} {what}" for where, what in crashes.items()), sep="\n")
    assert not crashes


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
