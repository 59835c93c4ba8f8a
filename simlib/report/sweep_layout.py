"""Which figures a sweep gets, and their captions. Quick to import, since the workflow names its files."""

from dataclasses import dataclass
from typing import Any

TOPICS = {
    "accuracy": ("accuracy",),
    "dispersion": ("dispersion",),
    "bias": ("bias",),
    "gain": ("accuracy_gain", "gain_from_phenotypes"),
    "variance": ("genetic_variance",),
}
MOST_PANELS = 6  # of one topic
MOST_GROUPS = 12
MOST_NAMED = 40  # scenarios in one group

_CAPTIONS = {
    "map": "Mean and Monte Carlo standard error of the true value, of its estimate and of their difference, "
    "which is bold where a paired t test at 5% finds it. "
    "The last map counts the 95% intervals that hold the truth.",
    "curves": "Means of the estimate and of the true value, plus and minus one Monte Carlo standard error.",
}
_CAPTIONS["dots"] = f"{_CAPTIONS['curves']} On the right are the 95% intervals that hold the truth."


@dataclass(frozen=True)
class FigureGroup:
    """Scenarios that are drawn together. `points` gives each one's levels of the 0 to 2 `axes`."""

    name: str
    title: str
    axes: tuple[str, ...]
    points: dict[str, tuple[Any, ...]]

    def figures(self, topic: str) -> dict[str, tuple[str, str]]:
        """The file's stem and the caption of each kind of figure."""
        kinds = (("dots",), ("curves",), ("map", "curves"))[len(self.axes)]
        lead = f"{topic.capitalize()} {self.title}."
        return {kind: (f"{self.name}_{topic}_{kind}", f"{lead} {_CAPTIONS[kind]}") for kind in kinds}
