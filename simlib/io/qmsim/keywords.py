"""The keywords of QMSim that we support, block by block. A reader returns our names and values."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

from simlib.io.qmsim.syntax import Statement
from simlib.simulation.genome_design import MOST_ALLELES

Values = dict[str, Any]
Reader = Callable[[Statement], Values]
MOST_GENERATIONS = 1000
MOST_CHROMOSOMES = 10_000

_NO_PROGRAMS = "other programs are never run"
_EARLY = "it belongs to the grammar before QMSim 1.10"
# Why some keywords are refused, or what to do instead.
HINTS = {
    "system": _NO_PROGRAMS,
    "output_folder": "remove it, and use --out",
    "interference": "crossovers are independent of each other",
    **dict.fromkeys(("begin_hist", "nhg", "sfhg", "slhg", "nr"), _EARLY),
}

_CRITERIA = {"rnd": "random", "phen": "phenotype", "tbv": "tbv", "ebv": "ebv"}
_SCATTERS = {"rnd": "random", "rnd1": "random_once"}


def _equals(read: Reader) -> Reader:
    def after_sign(s: Statement) -> Values:
        s.expect("=")
        return read(s)

    return after_sign


def _value(name: str, read: Callable[..., Any], *limits: Any, **options: Any) -> Reader:
    """`keyword = value;`"""
    return _equals(lambda s: {name: read(s, *limits, **options)})


def _flag(name: str, value: Any = True) -> Reader:
    """`keyword;`"""
    return lambda _: {name: value}


def _switch(s: Statement, name: str, meanings: Mapping[str, Any]) -> Values:
    """At most one of these options."""
    return s.options({word: partial(dict, {name: value}) for word, value in meanings.items()})


def _ranking(s: Statement, criterion: str, direction: str, **more: str) -> Values:
    return {criterion: s.choice(_CRITERIA | more)} | _switch(s, direction, {"h": "high", "l": "low"})


def _sizes(s: Statement) -> Values:
    pairs = s.several(lambda: [s.whole(2), s.bracketed(lambda: s.whole(0, 1_000_000))][::-1])
    if pairs[0][0] or any(a[0] >= b[0] for a, b in pairwise(pairs)):
        raise s.refuse("the generations must start at [0] and increase")
    return {"sizes": pairs}


def _litters(s: Statement) -> Values:
    first = s.whole()
    others = s.several(lambda: [s.whole(), s.bracketed(lambda: s.number(0, 1))]) if s.at_number else []
    if sum(p for _, p in others) > 1 + 1e-9:
        raise s.refuse("the probabilities add up to more than 1")
    if not first:
        raise s.refuse("the first size must be at least 1; give 0 a probability, as in ls = 1 0 [0.2]")
    return {"litter_size": first, "other_litters": others}


def _sexes(s: Statement) -> Values:
    return {"male_share": s.number(0, 1)} | _switch(
        s, "sexes", {"fix": "exact", "fix_litter": "rounded_in_litter"}
    )


def _mating(s: Statement) -> Values:
    designs = {"rnd": "random", "rnd_ug": "gametes", "minf": "min_inbreeding", "maxf": "max_inbreeding"}
    design = s.choice(designs | {"p_assort": "like", "n_assort": "unlike"})
    if design in designs.values():
        return {"mating": design}
    if not (criterion := _switch(s, "mating_on", {"phen": "phenotype", "ebv": "ebv", "tbv": "tbv"})):
        raise s.refuse("assortative mating needs /phen, /ebv or /tbv")
    return {"mating": design} | criterion


def _replacement(s: Statement) -> float:
    share = s.number(0, 1)
    if s.at_number:
        raise s.refuse("a growth rate is not supported")
    return share


def _culling(s: Statement) -> Values:
    values = _ranking(s, "culling", "culled", age="age")
    if values["culling"] == "age" and "culled" in values:
        raise s.refuse("/h and /l are not supported with age, which culls the oldest")
    return values if values["culling"] in ("age", "random") else {"culled": "low"} | values


def _ebv(s: Statement) -> Values:
    if s.next == "external_bv":
        raise s.refuse(f"external_bv is not supported: {_NO_PROGRAMS}")
    return s.choice({"blup": {"ebv": True}}) | _switch(s, "blup_variance", {"true_av": "newest"})


def _founders(s: Statement) -> Values:
    readers: dict[str, Reader] = {
        "n": _value("count", Statement.whole, 1),
        "pop": _value("population", Statement.text),
        "gen": _value("generation", Statement.whole, 0, MOST_GENERATIONS),
        "select": _equals(lambda s: _ranking(s, "selection", "direction")),
    }
    values: Values = {"sex": s.keyword}
    s.expect("[")
    while len(values) == 1 or s.accept(","):
        s.merge(values, s.choice(readers)(s))
    s.expect("]")
    if not {"count", "population"} <= values.keys():
        raise s.refuse("n and pop are both needed")
    return values


def _report(*allowed: str) -> Reader:
    def read(s: Statement) -> Values:
        readers: dict[str, Callable[[], Values]] = {
            "gen": lambda: {"generations": sorted(set(s.several(lambda: s.whole(0, MOST_GENERATIONS))))},
            "snp_code": lambda: {"snp_code": True},
            "maft": lambda: {"maf": s.number(0, 0.5)},
        }
        return {s.keyword: s.options({name: readers[name] for name in ("gen", *allowed)})}

    return read


def _positions(s: Statement) -> str | list[float]:
    return s.several(s.number) if s.accept("pd") else s.choice(_SCATTERS | {"even": "even", "pd": ""})


def _alleles(s: Statement) -> tuple[list[int], str]:
    """The numbers to choose from, and how."""
    how = s.choice(_SCATTERS | {"all": "all"})
    counts = [s.whole(1, MOST_ALLELES)] if how == "all" else s.several(lambda: s.whole(1, MOST_ALLELES))
    return (counts, how) if len(set(counts)) > 1 else (counts[:1], "random")


def _effects(s: Statement) -> Values:
    kind = s.choice({"rndg": "gamma", "rndn": "normal", "rnd": "uniform"})
    return {"effects": kind} | ({"gamma_shape": s.number(0, 1e6, strictly=True)} if kind == "gamma" else {})


def _mutation(s: Statement, rate: str, kind: str) -> Values:
    return {rate: s.number(0, 0.1), kind: "new_allele"} | _switch(s, kind, {"recurrent": "recurrent"})


def _segregating(s: Statement) -> Values:
    return {"kept_maf": 0} | s.options(
        {
            "maft": lambda: {"kept_maf": s.number(0, 0.4999)},
            "nmrk": lambda: {"kept_snps": s.whole()},
            "nqtl": lambda: {"kept_qtl": s.whole()},
        }
    )


_FREQUENCIES = {"eql": "half"} | _SCATTERS

KEYWORDS: dict[str, dict[str, Reader]] = {
    "": {
        "title": _value("title", Statement.text),
        "nrep": _value("replicates", Statement.whole, 1, 100_000),
        "seed": _value("seed_file", Statement.text),  # QMSim's random numbers cannot be reproduced
        "nthread": _value("threads", Statement.whole),  # no result depends on it
        "h2": _value("heritability", Statement.number, 1e-9, 1),
        "qtlh2": _value("qtl_heritability", Statement.number, 0, 1),
        "phvar": _value("variance", Statement.number, 1e-6),
        "no_male_rec": _flag("recorded", "females"),
    },
    "hp": {
        "hg_size": _equals(_sizes),
        "nmfhg": _value("nmfhg", Statement.whole, 1),
        "nmlhg": _value("nmlhg", Statement.whole, 1),
    },
    "pop": {
        "ng": _value("generations", Statement.whole, 0, MOST_GENERATIONS),
        "ls": _equals(_litters),
        "pmp": _equals(_sexes),
        "md": _equals(_mating),
        "sr": _value("sire_replacement", _replacement),
        "dr": _value("dam_replacement", _replacement),
        "sd": _equals(lambda s: _ranking(s, "selection", "direction")),
        "cd": _equals(_culling),
        "ebv_est": _equals(_ebv),
    },
    "founder": {"male": _founders, "female": _founders},
    "popoutput": {
        "data": _report(),
        "stat": _report(),
        "allele_freq": _report(),
        "genotype": _report("snp_code"),
        "ld": _report("maft"),
    },
    "genome": {
        "mmutr": _equals(lambda s: _mutation(s, "mutation_rate", "snp_mutations")),
        "qmutr": _equals(lambda s: _mutation(s, "qtl_mutation_rate", "qtl_mutations")),
        "r_mpos_g": _flag("snp_layout", "random"),
        "r_qpos_g": _flag("qtl_layout", "random"),
        "r1_mpos_g": _flag("snp_layout", "random_once"),
        "r1_qpos_g": _flag("qtl_layout", "random_once"),
        "select_seg_loci": _segregating,
    },
    "chr": {
        "chrlen": _value("chrlen", Statement.number, 1e-6, 10_000),
        "nmloci": _value("nmloci", Statement.whole),
        "nqloci": _value("nqloci", Statement.whole),
        "mpos": _value("mpos", _positions),
        "qpos": _value("qpos", _positions),
        "nma": _value("nma", _alleles),
        "nqa": _value("nqa", _alleles),
        "maf": _value("maf", Statement.choice, _FREQUENCIES),
        "qaf": _value("qaf", Statement.choice, _FREQUENCIES),
        "qae": _value("qae", _effects),
    },
    "output": {
        "linkage_map": _flag("linkage_map"),
        "allele_effect": _flag("allele_effect"),
        "hp_stat": _flag("hp_stat"),
        "monitor_hp_homo": lambda s: {"every": 1} | s.options({"freq": lambda: {"every": s.whole(1)}}),
    },
}

# What follows begin_NAME, where anything does.
OPENINGS: dict[str, Reader] = {
    "pop": _value("name", Statement.text),
    "chr": _value("chromosomes", Statement.whole, 1, MOST_CHROMOSOMES),
}
# The blocks inside each block, with how often each may occur: at least, and at most.
INNER: dict[str, dict[str, tuple[int, int]]] = {
    "": {"hp": (1, 1), "pop": (1, 1000), "genome": (1, 1), "output": (0, 1)},
    "pop": {"founder": (1, 1), "popoutput": (0, 1)},
    "genome": {"chr": (1, MOST_CHROMOSOMES)},
}
REQUIRED = {
    "": ("h2", "qtlh2", "phvar"),
    "hp": ("hg_size",),
    "pop": ("ng",),
    "founder": ("male", "female"),
    "chr": ("chrlen", "nmloci", "nqloci"),
}
