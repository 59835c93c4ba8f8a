"""The libraries of formats that few users have, and the way round the formats that are not read."""

import shlex
from importlib import import_module
from pathlib import Path
from typing import Any

from simlib.errors import InputError

# PLINK takes chromosomes for human ones, unless it is told of more.
_TO_BED = "--chr-set 95 --allow-extra-chr --output-chr MT --make-bed --out converted"
_FROM_THE_LAB = "Ask the lab for a FinalReport"
_OTHERS = {
    ".bgen": ("BGEN", f"Convert it: plink2 --bgen {{file}} ref-first --sample {{stem}}.sample {_TO_BED}"),
    ".gen": (
        "Oxford text",
        f"Convert it: plink2 --gen {{file}} ref-first --sample {{stem}}.sample {_TO_BED}",
    ),
    ".tped": ("PLINK's transposed text", f"Convert it: plink --tfile {{stem}} {_TO_BED}"),
    ".lgen": ("PLINK's long text", f"Convert it: plink --lfile {{stem}} {_TO_BED}"),
    ".zip": ("a ZIP archive", "Unpack it: python -m zipfile -e {file} unpacked"),
    ".bz2": ("a bzip2 archive", "Unpack it: bzip2 -dk {file}"),
    ".xz": ("an xz archive", "Unpack it: xz -dk {file}"),
    ".gtc": ("Illumina's calls of one sample", _FROM_THE_LAB),
    ".idat": ("Illumina's raw intensities", _FROM_THE_LAB),
    ".cel": ("Axiom's raw intensities", "Ask the lab for PLINK or VCF files"),
    ".xls": ("Excel's old format", "Save it as .xlsx or CSV"),
    ".rds": ("R's own format", "Write it as CSV"),
    ".rdata": ("R's own format", "Write it as CSV"),
}


def refuse_other_format(path: Path) -> None:
    if (suffix := path.suffix.lower()) in _OTHERS:
        name, advice = _OTHERS[suffix]
        quoted = {"file": shlex.quote(str(path)), "stem": shlex.quote(str(path.with_suffix("")))}
        raise InputError(f"{path} is {name}, which is not read. {advice.format(**quoted)}")


def library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"{path} needs the extra called formats: pip install {name}") from None
