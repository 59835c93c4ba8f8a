"""A QMSim parameter file as our own settings. Quick to import."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simlib.errors import InputError
from simlib.io.qmsim import keywords
from simlib.io.qmsim.keywords import Values
from simlib.io.qmsim.syntax import Block, Refusal, Statement, nearest, read_blocks
from simlib.simulation.design import HISTORY, POPULATION_NAME

LARGEST_FILE = 10_000_000  # bytes
_MOST_SHOWN = 20
_POPULATION_DEFAULTS: Values = {
    "selection": "random",
    "culling": "age",
    "sire_replacement": 1,
    "dam_replacement": 1,
    "too_few": "cull_fewer",
}


def read_prm(path: Path, studied: str | None = None) -> Values:
    """The settings that a file stands for. `breeding` is the population `studied`, or else the last one.

    Every line that is not supported is named in one error.
    """
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is too large for a parameter file: the limit is {LARGEST_FILE:,} bytes")
    refusals: list[Refusal] = []
    try:
        top = _read(read_blocks(path.read_text(encoding="utf-8-sig", errors="replace")), refusals)
        if not refusals:
            return _settings(top, studied)
    except Refusal as refusal:
        refusals.append(refusal)
    lines = [f"{path}, line {r.line}: {r}" for r in sorted(refusals, key=lambda r: r.line)]
    more = [f"and {len(lines) - _MOST_SHOWN:,} more"] if len(lines) > _MOST_SHOWN else []
    raise InputError("\n".join(lines[:_MOST_SHOWN] + more))


@dataclass
class _Section:
    """A block whose statements have been read. Founders' lines may repeat, so they are listed apart."""

    block: Block
    values: Values = field(default_factory=dict)
    founders: list[tuple[Statement, Values]] = field(default_factory=list)
    inner: list["_Section"] = field(default_factory=list)

    def each(self, name: str) -> list["_Section"]:
        return [section for section in self.inner if section.block.name == name]

    def pick(self, *names: str) -> Values:
        return {name: self.values[name] for name in names if name in self.values}

    def refuse(self, keyword: str, problem: str) -> Refusal:
        return Refusal(self.block.line_of(keyword), f"{keyword}: {problem}")


def _read(block: Block, refusals: list[Refusal]) -> _Section:
    section, readers = _Section(block), keywords.KEYWORDS[block.name]
    allowed, seen = keywords.INNER.get(block.name, {}), Counter[str]()
    for statement in (block.opening, *block.statements):
        try:
            if statement is block.opening:
                values = keywords.OPENINGS.get(block.name, lambda _: {})(statement)
            elif statement.keyword in readers:
                seen[statement.keyword] += 1
                values = readers[statement.keyword](statement)
            else:
                raise _unsupported(statement, block, hint=len(refusals) < _MOST_SHOWN)
            statement.finish()
            if statement.keyword in ("male", "female"):
                section.founders.append((statement, values))
            elif seen[statement.keyword] > 1 or section.values.keys() & values.keys():
                raise statement.refuse("it is set twice")
            else:
                section.values |= values
        except Refusal as refusal:
            refusals.append(refusal)
    for inner in block.blocks:
        seen[inner.opening.keyword] += 1
        if inner.name not in allowed:
            refusals.append(_unsupported(inner.opening, block, hint=False))
        elif seen[inner.opening.keyword] > allowed[inner.name][1]:
            refusals.append(inner.opening.refuse(f"there can be only {allowed[inner.name][1]:,} here"))
        else:
            section.inner.append(_read(inner, refusals))
    needed = [*keywords.REQUIRED.get(block.name, ()), *(f"begin_{n}" for n in allowed if allowed[n][0])]
    if missing := [keyword for keyword in needed if not seen[keyword]]:
        refusals.append(Refusal(block.opening.line, f"{block.opening.keyword} lacks {', '.join(missing)}"))
    return section


def _unsupported(statement: Statement, block: Block, hint: bool) -> Refusal:
    keyword = statement.keyword
    homes = [name for name, readers in keywords.KEYWORDS.items() if keyword in readers]
    if homes:
        return statement.refuse(f"it belongs {f'in begin_{homes[0]}' if homes[0] else 'outside the blocks'}")
    if keyword in keywords.HINTS:
        return Refusal(statement.line, f"{keyword} is not supported: {keywords.HINTS[keyword]}")
    near = nearest(keyword, list(keywords.KEYWORDS[block.name])) if hint else ""
    return Refusal(statement.line, f"{keyword} is not supported in {block.opening.keyword}{near}")


def _settings(top: _Section, studied: str | None) -> Values:
    (past,), (genome,) = top.each("hp"), top.each("genome")
    h2, qtl_h2 = top.values["heritability"], top.values["qtl_heritability"]
    loci, snps, qtl = _genome(genome), _shared(genome, "nmloci", "maf"), _shared(genome, "nqloci", "qaf")
    if qtl_h2 > h2:
        raise top.refuse("qtlh2", "it cannot exceed h2")
    if qtl_h2 and not loci["qtl"]:
        raise top.refuse("qtlh2", "it must be 0, since there are no QTL")

    plans: dict[str, Values] = {}
    for section in top.each("pop"):
        plans[section.values["name"]] = _population(section, plans, loci)
    if studied is not None and str(studied) not in plans:
        raise InputError(f"breeding.name: the file has no population {studied}; it has {', '.join(plans)}")
    breeding = plans.pop(list(plans)[-1] if studied is None else str(studied))
    genotyped = breeding["genotyped"]
    if genotyped == list(range(breeding["generations"] + 1 - len(genotyped), breeding["generations"] + 1)):
        del breeding["genotyped"]  # so that genotyping.generations alone can change it

    output = next((section.values for section in top.each("output")), {})
    return top.pick("replicates") | {
        "genome": loci | {"min_segregating": 0},
        "history": _history(past)
        | {"mutation_rate": 0, "qtl_mutation_rate": 0, "snp_frequencies": snps or "half"}
        | {"qtl_frequencies": qtl or "half", "frequencies_per": "allele"}
        | genome.pick("mutation_rate", "qtl_mutation_rate", "snp_mutations", "qtl_mutations")
        | genome.pick("kept_maf", "kept_snps", "kept_qtl"),
        "trait": top.pick("heritability", "variance", "recorded")
        | {"polygenic": 1 - qtl_h2 / h2, "base": "history", "lethal": False, "effects_per": "allele"}
        | (_shared(genome, "nqloci", "qae") or {}),
        "breeding": breeding,
        "populations": list(plans.values()),
        "genotyping": {"generations": len(genotyped)},
        "output": top.pick("title")
        | {"files": [name for name in output if name != "every"], "homozygosity_every": output.get("every")},
    }


def _history(past: _Section) -> Values:
    values = past.pick("sizes")
    for keyword, name, place in (("nmfhg", "male_share", 0), ("nmlhg", "last_male_share", -1)):
        size = values["sizes"][place][1]
        values[name] = (
            past.values[keyword] / size if keyword in past.values else values.get("male_share", 0.5)
        )
        if values[name] >= 1:
            raise past.refuse(keyword, f"it leaves no female among {size:,} animals")
    return values


def _genome(genome: _Section) -> Values:
    blocks = genome.each("chr")
    if sum(block.values["chromosomes"] for block in blocks) > keywords.MOST_CHROMOSOMES:
        raise genome.refuse("begin_genome", f"the limit is {keywords.MOST_CHROMOSOMES:,} chromosomes")
    lengths = [block.values["chrlen"] for block in blocks for _ in range(block.values["chromosomes"])]
    values: Values = {"karyotype": lengths}
    for total, name, count, places in (
        ("snps", "snp_layout", "nmloci", "mpos"),
        ("qtl", "qtl_layout", "nqloci", "qpos"),
    ):
        layout: list[Values] = []
        for block in blocks:
            loci = block.values[count]
            if loci and places not in block.values:
                raise block.refuse(count, f"{places} is missing")
            positions = block.values[places] if loci else "random"
            if isinstance(positions, list) and len(positions) != loci:
                raise block.refuse(places, f"it lists {len(positions)} positions, but {count} is {loci}")
            if isinstance(positions, list) and max(positions) > block.values["chrlen"]:
                raise block.refuse(places, f"{max(positions):g} cM is past the end of the chromosome")
            layout.append(block.pick("chromosomes") | {"loci": loci, "positions": positions})
        values[total] = sum(part["chromosomes"] * part["loci"] for part in layout)
        values[name] = genome.values.get(name, layout if values[total] else "random")
    for kind, count, keyword in (("snp", "nmloci", "nma"), ("qtl", "nqloci", "nqa")):
        for block in blocks:
            block.values.setdefault(keyword, ([2], "random"))
        if shared := _shared(genome, count, keyword):
            values[f"{kind}_alleles"], values[f"{kind}_allele_draw"] = shared
    return values


def _shared(genome: _Section, count: str, keyword: str) -> Any:
    """A value that all chromosomes with such loci must agree on. None if there are no such loci."""
    blocks = [block for block in genome.each("chr") if block.values[count]]
    for block in blocks:
        if keyword not in block.values:
            raise block.refuse(count, f"{keyword} is missing")
        if block.values[keyword] != blocks[0].values[keyword]:
            raise block.refuse(keyword, "values that differ between chromosomes are not supported")
    return blocks[0].values[keyword] if blocks else None


def _population(section: _Section, earlier: dict[str, Values], loci: Values) -> Values:
    plan: Values = _POPULATION_DEFAULTS | section.values
    name, generations = plan["name"], plan["generations"]
    if not re.fullmatch(POPULATION_NAME, name):
        raise section.refuse("begin_pop", "a name has up to 100 letters, digits and _ . -, as it names files")
    if name.lower() in (HISTORY, *map(str.lower, earlier)):
        raise section.refuse("begin_pop", f"{name} names another population already")
    if generations and "litter_size" not in plan:
        raise section.refuse("begin_pop", "ls is missing")
    if plan["culling"] == plan["selection"] and plan.get("culled") != plan.get("direction", "high"):
        plan["culling"] = None  # the worst leave, whatever breeding.selection is changed to
        plan.pop("culled", None)
    ebv = plan.pop("ebv", False) or "ebv" in (plan["selection"], plan["culling"], plan.get("mating_on"))
    plan |= _founders(section.each("founder")[0], earlier) | {"reports": [], "genotyped": []}

    for output in section.each("popoutput"):
        for item, options in output.values.items():
            listed = options.get("generations", list(range(generations + 1)))
            if listed[-1] > generations:
                raise output.refuse(item, f"/gen {listed[-1]} is past ng = {generations}")
            if item == "genotype":
                code = {"snp_code": options.get("snp_code", False)}
                plan["genotyped"] = listed if loci["snps"] else []
                plan["reports"] += [{"item": "markers"} | code, {"item": "qtl"} | options | code]
            else:
                plan["reports"].append({"item": item} | options)
                if item == "data" and ebv:
                    plan["reports"].append({"item": "ebv"})
    return plan


def _founders(section: _Section, earlier: dict[str, Values]) -> Values:
    for statement, source in section.founders:
        name = source["population"]
        if name == HISTORY:
            if "generation" in source or source.get("selection") == "ebv":
                raise statement.refuse(f'gen and select = ebv are not supported with pop = "{HISTORY}"')
        elif name not in earlier:
            raise statement.refuse(f'no earlier population is called "{name[:100]}"')
        elif source.get("generation", keywords.MOST_GENERATIONS + 1) > earlier[name]["generations"]:
            raise statement.refuse(
                f"it needs gen = a generation of {name}, up to {earlier[name]['generations']}"
            )
    values: Values = {"founders": []}
    for sex, total in (("male", "sires"), ("female", "dams")):
        sources = [source for _, source in section.founders if source["sex"] == sex]
        values[total] = sum(source["count"] for source in sources)
        if len(sources) == 1:
            del sources[0]["count"]  # so that breeding.sires or breeding.dams alone can change it
        values["founders"] += sources
    return values
