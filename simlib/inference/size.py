"""How large a fit is: whether it takes dense matrices, and whether they fit in memory. Quick to import."""

from typing import NamedTuple

from simlib.errors import InputError, TooLargeError
from simlib.models.spec import Model
from simlib.numerics import memory

MAX_DENSE_GENOTYPED = 20_000  # animals, for exact SDs and for MCMC
MAX_DENSE_EQUATIONS = 30_000  # the same, counting each of an animal's genetic values


class Size(NamedTuple):
    """Counts. `levels` are those of all effects, and so mostly animals."""

    records: int
    levels: int
    genotyped: int = 0
    snps: int = 0

    def is_dense(self, model: Model, exact_sd: bool) -> bool:
        """Whether the genotyped animals go into the factor."""
        return self._few(model) and (exact_sd or model.method == "mcmc")

    def check_method(self, model: Model) -> None:
        """Refuse a method that needs dense matrices, if the genotyped animals are too many for them."""
        if not self._few(model) and (model.method == "mcmc" or model.genomic.omega != 1):
            raise InputError(
                f"MCMC, and an omega other than 1, take at most {_most_dense(model):,} genotyped animals "
                f"in this model, and there are {self.genotyped:,}"
            )

    def require_memory(self, model: Model, exact_sd: bool, unread: bool = False) -> None:
        """Raise TooLargeError if the fit cannot have its memory. `unread` genotypes need room as well."""
        traits, calls = model.genetic_width, self.genotyped * self.snps
        needed = unread * calls / 4
        if model.method == "bayesa":
            chains = max(model.chains.chains or 0, 8 // traits)
            needed += calls / 2 + self.snps * (1000 * traits + 100 * chains)
            memory.require(needed, f"BayesA on {self.genotyped:,} animals and {self.snps:,} SNP")
            return
        # About a dozen blocks of 16 columns, and three more layouts of the genotypes.
        needed += 12 * 16 * 8 * traits * (self.records + self.levels) + 0.75 * calls
        purpose = f"a fit of {self.records:,} records and {self.genotyped:,} genotyped animals"
        dense = self.is_dense(model, exact_sd) * 8 * self.genotyped**2 * (1 + 3 * traits**2)
        try:
            memory.require(needed + dense, purpose)
        except TooLargeError as error:
            if dense > needed and model.method == "ep" and model.genomic.omega == 1:
                raise TooLargeError(f"{error}. --approximate-sd needs {dense / 1e9:.1f} GB less") from None
            raise

    def _few(self, model: Model) -> bool:
        return self.genotyped <= _most_dense(model)


def _most_dense(model: Model) -> int:
    return min(MAX_DENSE_GENOTYPED, MAX_DENSE_EQUATIONS // model.genetic_width)
