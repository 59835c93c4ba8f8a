"""Presets, settings files and karyotypes."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import yaml

from simlib.errors import InputError
from simlib.io.qmsim.parameters import read_prm
from simlib.runner.parsing import flatten, parse
from simlib.simulation.genome_design import GenomeDesign
from simlib.simulation.section import Section

_PACKAGE = Path(__file__).parents[1]
# Where the Snakefile, workflow/ and config/ lie: inside an installed package, or else in the checkout.
WORKFLOW = _PACKAGE / "_workflow" if (_PACKAGE / "_workflow").is_dir() else _PACKAGE.parent
MOST_ALIASED, DEEPEST = 100_000, 50
DEFAULT_STUDY = "bermann2021"
Format = Literal["csv", "blupf90", "qmsim"]  # of the files that `simulate` writes


class _Loader(yaml.SafeLoader):
    """Refuses a key that appears twice, where YAML would drop the first in silence, and runaway aliases."""

    def construct_document(self, node: Any) -> Any:
        sizes: dict[int, int] = {}
        if _size(node, sizes) - len(sizes) > MOST_ALIASED:
            raise yaml.YAMLError(f"its aliases stand for more than the limit of {MOST_ALIASED:,} values")
        return super().construct_document(node)

    def compose_node(self, parent: Any, index: Any) -> Any:
        if max(len(self.indents), self.flow_level) > DEEPEST:
            raise yaml.YAMLError(f"it is nested deeper than the limit of {DEEPEST} levels")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        first: dict[str, Any] = {}
        for key, _ in node.value:
            if first.setdefault(str(key.value), key) is not key:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _size(node: Any, sizes: dict[int, int], depth: int = 0) -> int:
    """The values in a node, with each alias written out. `sizes` has those of the nodes that are done."""
    if depth > DEEPEST:
        problem = f"an alias holds itself, or values are nested deeper than the limit of {DEEPEST} levels"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    if id(node) not in sizes:
        inner = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        parts = () if isinstance(node, yaml.ScalarNode) else inner
        sizes[id(node)] = 1 + sum(_size(part, sizes, depth + 1) for part in parts)
    return sizes[id(node)]


def read_study(study: str | Path, population: str | None = None) -> dict[str, Any]:
    """The contents of a preset, a YAML file or a QMSim file, whose `population` becomes `breeding`.

    A file's `name` defaults to its stem.
    """
    presets = {path.stem: path for path in sorted((WORKFLOW / "config/studies").glob("*.yaml"))}
    path = presets.get(str(study), Path(study))
    if not path.is_file():
        raise InputError(f"{study} is neither a file nor one of the presets {', '.join(presets)}")
    if path.suffix.lower() == ".prm":
        return {"name": study_name(path)} | read_prm(path, population)
    try:
        with path.open("rb") as file:
            values = yaml.load(file, _Loader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML here: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of the form `setting: value`")
    return {"name": study_name(path)} | values


def study_name(path: Path) -> str:
    """A file's stem, made fit to name a folder."""
    return re.sub(r"^\W|[^\w.-]", "_", path.stem)


def read_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE texts, whose values are YAML."""
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not text.strip():
            raise InputError(f"--set {assignment}: write it as KEY=VALUE")
        try:
            values[name.strip()] = yaml.load(text, _Loader)
        except yaml.YAMLError:
            raise InputError(f"--set {assignment}: the value is not valid YAML") from None
    return values


def chromosome_lengths(genome: GenomeDesign, folder: Path) -> list[float]:
    """In cM. A karyotype file is sought from `folder`."""
    if not isinstance(genome.karyotype, str):
        if genome.map != GenomeDesign().map:
            raise InputError("genome.map has no meaning when genome.karyotype lists lengths in cM")
        return genome.karyotype
    known = {path.stem: path for path in sorted((WORKFLOW / "config/genomes").glob("*.csv"))}
    path = known.get(genome.karyotype.lower(), folder / genome.karyotype)
    if not path.is_file():
        raise InputError(f"genome.karyotype: {path} is neither a file nor one of {', '.join(known)}")
    column, per_cm = ("bp", 1e6) if genome.map == "physical" else ("cM", 1)
    lengths = []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file)
        for row in reader:
            cells = {str(name).strip().lower(): cell for name, cell in row.items()}
            if not any(cells.values()):
                continue
            try:
                lengths.append(float(cells[column.lower()]) / per_cm)
            except (KeyError, TypeError, ValueError):
                raise InputError(
                    f"genome.karyotype: line {reader.line_num} of {path} needs a number in the "
                    f"comma-separated column {column}, since genome.map is {genome.map}"
                ) from None
    return lengths


def commented(values: Mapping[str, Any]) -> str:
    """A study as YAML, with every setting written out and explained."""
    rest = {name: value for name, value in values.items() if name != "sweep"}
    settings = parse(flatten(rest))
    lines = [*_commented_lines(settings, "", settings.uses), ""]
    lines.append("# Scenarios: a grid of settings, or a list of named scenarios and grids.")
    if values.get("sweep"):
        sweep = yaml.safe_dump({"sweep": values["sweep"]}, sort_keys=False, default_flow_style=None)
        return "\n".join([*lines, sweep])
    return "\n".join([*lines, "# sweep:", "#   trait.heritability: [0.1, 0.3]", ""])


def _commented_lines(section: Section, prefix: str, used: Callable[[str], bool]) -> Iterator[str]:
    indent = "  " * prefix.count(".")
    for name, field in type(section).model_fields.items():
        if not used(prefix + name):
            continue
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from ("", f"{indent}# {field.description}", f"{indent}{name}:")
            yield from _commented_lines(value, f"{prefix}{name}.", used)
        elif value and isinstance(value, dict) and all(isinstance(v, Section | dict) for v in value.values()):
            yield from ("", f"# {field.description}", f"{name}:")
            for key, entry in value.items():
                yield f"  {json.dumps(key, ensure_ascii=False)}:" + (
                    "" if isinstance(entry, Section) else f" {json.dumps(entry, ensure_ascii=False)}"
                )
                if isinstance(entry, Section):
                    yield from _commented_lines(entry, f"{name}.{key}.", used)
        else:
            text = json.dumps(
                value, ensure_ascii=False, default=lambda v: v.model_dump(exclude_defaults=True)
            )
            yield from (f"{indent}# {field.description}", f"{indent}{name}: {text}")
