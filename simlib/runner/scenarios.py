"""A study as its scenarios: one, or those that `sweep:` lists."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from simlib.errors import InputError
from simlib.runner.files import chromosome_lengths, read_study
from simlib.runner.parsing import default_of, flatten, parse
from simlib.runner.settings import Settings
from simlib.schemes.own_code import Located, locate
from simlib.simulation.feasibility import check_loci

BASE = "base"
MOST_SCENARIOS, MOST_REPLICATES = 10_000, 1_000_000  # in one study
_WHOLE_STUDY = ("name", "paper", "keep_genotypes", "keep_histories")


@dataclass(frozen=True)
class Scenario:
    """Checked settings. `lengths` is the karyotype in cM, so that no later step reads its file.

    `entry` names its entry in the sweep, and `axes` the settings of that entry's grid. `refusal` says why
    the design cannot be carried out; the rest of a sweep goes on without it. `code` has the user's own
    functions.
    """

    name: str
    settings: Settings
    lengths: list[float]
    entry: str = ""
    axes: tuple[str, ...] = ()
    refusal: str = ""
    code: dict[str, Located] = field(default_factory=dict)

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every setting by its dotted name."""
        values = flatten(self.settings.model_dump(mode="json"))
        return {name: value for name, value in values.items() if self.settings.uses(name)}

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """`values`, with the lengths in place of the karyotype and its map."""
        values = self.values | {"genome.karyotype": self.lengths}
        return {name: value for name, value in values.items() if name != "genome.map"}


@dataclass(frozen=True)
class Study:
    """Scenarios, and the dotted names of the settings that the sweep sets."""

    scenarios: list[Scenario]
    swept: list[str]

    @property
    def settings(self) -> Settings:
        """Of the first scenario. All share the name, the paper and what is kept."""
        return self.scenarios[0].settings

    @property
    def feasible(self) -> list[Scenario]:
        """The scenarios that get jobs."""
        return [scenario for scenario in self.scenarios if not scenario.refusal]

    @property
    def refusals(self) -> list[str]:
        """A message for each of the others."""
        return [f"Scenario {s.name} is left out: {s.refusal}" for s in self.scenarios if s.refusal]

    def scenario(self, name: str | None) -> Scenario:
        """The scenario of this name, or else the first."""
        found = [scenario for scenario in self.scenarios if name in (None, scenario.name)]
        if not found:
            names = "; ".join(scenario.name for scenario in self.scenarios)
            raise InputError(f"the study has no scenario {name}; it has: {names}")
        if found[0].refusal:
            raise InputError(f"scenario {found[0].name}: {found[0].refusal}")
        return found[0]

    def to_config(self) -> dict[str, Any]:
        """Plain values, for the workflow."""
        scenarios = [
            [s.name, s.values, s.lengths, s.entry, s.axes, s.refusal, s.code] for s in self.scenarios
        ]
        return {"scenarios": scenarios, "swept": self.swept}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Study":
        """The reverse of `to_config`; anything else is taken as the contents of a settings file."""
        if config.keys() != {"scenarios", "swept"}:
            return load_study(config)
        scenarios = []
        for name, values, lengths, entry, axes, refusal, *code in config["scenarios"]:  # 0.1.0 stored no code
            located = {reference: Located(*place) for reference, place in dict(*code).items()}
            scenarios.append(Scenario(name, parse(values), lengths, entry, tuple(axes), refusal, located))
        return cls(scenarios, config["swept"])


def load_study(
    study: str | Path | Mapping[str, Any], changes: Mapping[str, Any] | None = None, bred: bool = True
) -> Study:
    """Read a preset, a file or a mapping, apply `changes`, and check every scenario.

    Unless it is `bred` by its settings, their breeding need not be possible.
    """
    population = flatten(changes or {}).get("breeding.name")
    values = dict(study) if isinstance(study, Mapping) else read_study(study, population)
    folder = Path() if isinstance(study, Mapping) or not Path(study).is_file() else Path(study).parent
    changes, find = dict(changes or {}), cache(partial(locate, beside=folder))
    sweep = changes.pop("sweep", values.pop("sweep", None))
    axes = {name[6:]: changes.pop(name) for name in list(changes) if name.startswith("sweep.")}
    if axes:
        if not isinstance(sweep or {}, Mapping):
            raise InputError(f"sweep.{min(axes)} can only be added to a sweep that is a grid")
        sweep = flatten(sweep or {}) | axes
    changes = flatten(changes)
    if "genome.karyotype" in changes:
        folder = Path()
    base = flatten(values) | changes
    kind = type(parse(base))

    scenarios: dict[str, Scenario] = {}
    swept: dict[str, None] = {}
    for name, own, entry, grid in _entries(sweep, kind) if sweep else [(BASE, {}, "", ())]:
        if name in scenarios:
            raise InputError(f"sweep: there are two scenarios called {name}")
        for setting in own:
            default_of(setting, kind)
            if setting in _WHOLE_STUDY:
                raise InputError(f"sweep: {setting} belongs to the whole study, and cannot be swept")
            if setting in changes and setting != "replicates":
                raise InputError(f"{setting} is swept, so setting it has no effect; change the sweep")
        swept |= dict.fromkeys(setting for setting in own if setting != "replicates")
        # A level of a grid that is a mapping takes the place of all that the setting held.
        kept = {
            key: value
            for key, value in base.items()
            if not key.startswith(tuple(f"{axis}." for axis in grid))
        }
        try:
            scenarios[name] = replace(
                _scenario(name, kept | flatten(own) | changes, folder, find, bred), entry=entry, axes=grid
            )
        except InputError as error:
            raise InputError(f"scenario {name}: {error}" if sweep else str(error)) from None
    if (count := sum(scenario.settings.replicates for scenario in scenarios.values())) > MOST_REPLICATES:
        raise InputError(f"the study has {count:,} replicates in all, and the limit is {MOST_REPLICATES:,}")
    if all(scenario.refusal for scenario in scenarios.values()):
        first = next(iter(scenarios.values()))
        raise InputError(f"scenario {first.name}: {first.refusal}" if sweep else first.refusal)
    return Study(list(scenarios.values()), list(swept))


def _scenario(
    name: str, values: Mapping[str, Any], folder: Path, find: Callable[[str], Located], bred: bool
) -> Scenario:
    settings = parse(values)
    settings.check_names()
    code = {reference: find(reference) for reference in settings.own_functions}
    scenario = Scenario(name, settings, chromosome_lengths(settings.genome, folder), code=code)
    parse(scenario.resolved).genome.check_layouts()
    try:
        settings.check() if bred else check_loci(settings)
    except InputError as error:
        return replace(scenario, refusal=str(error))
    return scenario


def _entries(sweep: Any, kind: type[Settings]) -> Iterator[tuple[str, dict[str, Any], str, tuple[str, ...]]]:
    """Of each scenario: its name, its own settings, the name of its entry, and the settings of its grid."""
    entries = [{"grid": sweep}] if isinstance(sweep, Mapping) else sweep
    if not isinstance(entries, list) or not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError("sweep must map settings to lists of values, or be a list of named scenarios")
    grids = [flatten(grid) if isinstance(grid := entry.get("grid"), Mapping) else {} for entry in entries]
    cells = sum(prod(len(levels) for levels in grid.values() if isinstance(levels, list)) for grid in grids)
    if cells > MOST_SCENARIOS:
        raise InputError(f"sweep: it has {cells:,} scenarios, and the limit is {MOST_SCENARIOS:,}")
    for number, entry in enumerate(entries, 1):
        own = dict(entry)
        name, grid = own.pop("name", None), own.pop("grid", {})
        if not isinstance(grid, Mapping) or (name is None and not grid):
            raise InputError(f"sweep: entry {number} needs a name, or a grid of settings")
        own, grid = flatten(own), flatten(grid)
        for setting, levels in grid.items():
            default_of(setting, kind)
            if not isinstance(levels, list) or not levels or setting in own:
                raise InputError(f"sweep: {setting} needs one list of values")
        for levels in product(*grid.values()):
            point = dict(zip(grid, levels, strict=True))
            labels = [f"{setting}={level}" for setting, level in point.items()]
            title = f"entry {number} of the sweep" + ("" if name is None else f" ({name})")
            yield ", ".join(labels if name is None else [str(name), *labels]), own | point, title, tuple(grid)
