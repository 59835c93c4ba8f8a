"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A part may import the parts in its own line and in earlier ones.
LAYERS = [
    ["errors", "progress", "code_fingerprint", "control_groups", "threads", "process"],
    ["store"],
    ["jit"],
    ["numerics"],
    ["genetics"],
    ["dataset"],
    ["models"],
    ["inference"],
    ["models.engine", "models.two_stage"],  # the ways in that the manual shows
    ["simulation"],
    ["validation"],
    ["io"],
    ["options"],
    ["schemes"],
    ["report"],
    ["runner"],
    ["studies"],
    ["commands"],
    ["cli"],
    ["__main__"],
]
RANK = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted((ROOT / "simlib").rglob("*.py"))
    if path.stem != "__init__"
}


def imported(module):
    """The package's modules that this one imports anywhere, late imports included."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names & MODULES.keys()


def rank(module):
    name = module.removeprefix("simlib.")
    return RANK.get(name, RANK[name.partition(".")[0]])


def test_no_part_imports_a_higher_one():
    pairs = {(module, name) for module in MODULES for name in imported(module)}
    assert len(pairs) > 100
    assert not [(module, name) for module, name in pairs if rank(name) > rank(module)]


def test_validation_cannot_see_the_truth():
    judges = [module for module in MODULES if module.startswith("simlib.validation")]
    assert not [name for module in judges for name in imported(module) if "simulation" in name]


def test_no_modules_import_each_other():
    assert len(
        list(TopologicalSorter({module: imported(module) for module in MODULES}).static_order())
    ) == len(MODULES)
