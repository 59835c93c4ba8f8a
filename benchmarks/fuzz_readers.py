"""Damage valid input files at random. A reader may accept the result or raise InputError, and nothing else.

Run from the root: python -m benchmarks.fuzz_readers [ROUNDS] [SEED]
"""

import gzip
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import simlib
from simlib.commands.own_data.load import load
from simlib.commands.own_data.split import split_records
from simlib.commands.own_data.verb_options import ValidateOptions
from simlib.errors import InputError
from simlib.io.genotypes.read import read_genotypes
from simlib.io.log import InputWarning, Log
from simlib.io.solutions import read_ebv
from simlib.runner.scenarios import load_study
from tests.io.genotype_files import FORMATS, write

PIECES = [
    *(bytes([byte]) for byte in b"\n\r\t ,;|\"'#.-+=:/\0\xff0123459"),
    *(
        text.encode()
        for text in ("NA", "id", "sire", "1e+400", "1e+05", "-1", "\u00b2", "\u0663", "\u00a0", "\ufeff")
    ),
    *(b"AB", b"[Data]", b"EFFECT\n", b"OPTION ", b"cov", b"*t", b"\x1f"),
    b"9" * 5000,
]


def samples(folder: Path) -> dict[Path, str]:
    """Write one valid file of each kind, and return each one's role."""
    rng = np.random.default_rng(0)
    ids = [f"a{k}" for k in range(9)]
    counts = rng.integers(0, 3, (9, 5))
    records = pd.DataFrame(
        {"id": ids, "h": list("ABC") * 3, "x": rng.normal(size=9).round(2), "y": [0, 1, 1] * 3}
    )
    records["born"] = [f"202{k // 3}-01-1{k}" for k in range(9)]
    pedigree = pd.DataFrame({"id": ids, "sire": ["0", "0", *["a0"] * 7], "dam": ["0", "0", *ids[1:8]]})
    table = pd.DataFrame(counts, pd.Index(ids, name="id"), [f"s{k}" for k in range(5)])
    texts = {
        "records.csv": records.to_csv(index=False),
        "records.txt": records.to_csv(index=False, sep=" ", decimal=","),
        "pedigree.csv": pedigree.to_csv(index=False, sep=";"),
        "pedigree.txt": pedigree.assign(code=3).to_csv(index=False, header=False, sep=" "),
        "genotypes.csv": table.to_csv(),
        "focal.txt": "\n".join(ids[6:]),
        "ebv.csv": records[["id", "x"]].to_csv(index=False, header=["id", "ebv"]),
        "ebv.solutions": "trait/effect level solution\n" + "".join(f"1 2 {k} 0.{k}\n" for k in range(1, 10)),
        "ebv.orig": "trait effect level original_id solution\n"
        + "".join(f"1 2 {k} a{k} 0.{k}\n" for k in range(9)),
        "study.yaml": "trait: &t {incidence: 0.2}\nsweep: {fit.maf: [0.1, 0.2]}\nreplicates: 2\n",
        "renadd02.ped": "".join(f"{k} 0 0 3 0 0 1 0 0 {a}\n" for k, a in enumerate(ids, 1)),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    records.to_excel(folder / "records.xlsx", index=False)
    (folder / "records.gz").write_bytes(gzip.compress(texts["records.csv"].encode(), mtime=0))
    (folder / "pedigree.utf16").write_text(texts["pedigree.csv"], "utf-16")
    roles = {path: path.stem.replace("renadd02", "pedigree") for path in sorted(folder.iterdir())}
    for name in FORMATS:
        (own := folder / name.replace(".", "_")).mkdir()
        write(own, name, ids, counts.astype(np.uint8))
        roles |= dict.fromkeys(sorted(own.iterdir()), "genotypes")
    model = {"id": "id", "trait": ["y:binary", "x"], "fixed": "h", "maternal": "dam@x", "phantom_dams": True}
    model |= {
        "covariate": "w:h@x",
        "random": "id",
        "variance": ["genetic=1,0,0,1,0,1", "id=1,0,1", "residual=1,0,1"],
    }
    files = {"pedigree": pedigree, "genotypes": table, "hwe": 1}
    simlib.check(records.assign(w=rng.normal(size=9)), **files, **model, export=folder / "export")
    return roles | dict.fromkeys(
        [folder / "export" / name for name in ("renum.par", "frequencies.txt")], "parameters"
    )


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


def read(folder: Path, path: Path, role: str) -> None:
    """Everything that the verbs do before they fit."""
    if role == "study":
        load_study(path)
        return
    if role == "parameters":
        simlib.check(folder / "export/renum.par")
        return
    if role == "ebv" or path.name.startswith("renadd"):
        read_ebv(path if role == "ebv" else folder / "ebv.solutions", Log())
    files = {kind: folder / f"{kind}.csv" for kind in ("records", "pedigree", "genotypes")} | {role: path}
    if role == "genotypes":
        with suppress(InputError):
            read_genotypes([folder / "plink_ped/plink.ped", path], Log())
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
        for path, role in roles.items():
            read(folder, path, role)
        for _ in range(rounds):
            path = rng.choices(
                list(roles),
                [1 if role == "genotypes" else 3 + 9 * (role == "parameters") for role in roles.values()],
            )[0]
            valid = path.read_bytes()
            path.write_bytes(damaged := damage(valid, rng))
            try:
                read(folder, path, roles[path])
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
