"""The analyses that the mastitis study compares. The tables show their names, which decide nothing."""

from typing import NamedTuple

PEDIGREE, SINGLE_STEP, PLAIN_OMEGA = "pedigree", "single-step", "single-step, omega 1"
BAYESA, UNWEIGHTED_BAYESA = "BayesA", "unweighted BayesA"


class Analysis(NamedTuple):
    """A method, for mastitis alone or together with the cell score."""

    method: str
    two_traits: bool = False

    @property
    def name(self) -> str:
        return f"two-trait {self.method}" if self.two_traits else self.method

    @property
    def rival(self) -> "Analysis":
        """The pedigree model of the same traits."""
        return Analysis(PEDIGREE, self.two_traits)


_ALL = [
    Analysis(method, two_traits)
    for method in (PEDIGREE, SINGLE_STEP, PLAIN_OMEGA, BAYESA, UNWEIGHTED_BAYESA)
    for two_traits in (False, True)
]
BY_NAME = {analysis.name: analysis for analysis in _ALL}
TWO_TRAIT_MODELS = [analysis.name for analysis in _ALL if analysis.two_traits]
MARKER_MODELS = [analysis.name for analysis in _ALL if analysis.method in (BAYESA, UNWEIGHTED_BAYESA)]
PEDIGREE_MODELS = [analysis.name for analysis in _ALL if analysis.method == PEDIGREE]
