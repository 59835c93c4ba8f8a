"""What is remembered of the chains: traces, batch sums of the effects, and a thinned sample."""

from dataclasses import dataclass

import numpy as np

from simlib.jit import kernel

BATCHES = 96  # at most, over all chains
KEPT = 2048  # draws at most, over all chains


@dataclass(frozen=True, eq=False)
class Draw:
    """One round of every chain. The driver copies what it needs, so arrays may be reused.

    Attributes
    ----------
    parameters
        Scalars to trace, each with one value per chain. The names are the same in every round.
    effects
        Effects by chains. Only their means, SDs and Monte Carlo errors are kept.
    kept
        Values by chains, of which an evenly thinned sample is kept.
    """

    parameters: dict[str, np.ndarray]
    effects: np.ndarray
    kept: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Moments:
    """Mean, SD, Monte Carlo error of the mean, and split R-hat of each effect."""

    mean: np.ndarray
    sd: np.ndarray
    mcse: np.ndarray
    rhat: np.ndarray


class Tallies:
    """Memory stays bounded: full batches merge in pairs, and a full sample drops every other draw."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.names = [str(name) for name in arrays["names"]]
        self.draws, self.batch_size, self.stride = (int(n) for n in arrays["counts"])
        self.origin, self.sums, self.squares = arrays["origin"], arrays["sums"], arrays["squares"]
        self.trace, self.sample = arrays["trace"], arrays["sample"]

    @classmethod
    def shaped_like(cls, draw: Draw) -> "Tallies":
        """Empty tallies for draws like this one."""
        effects, chains = draw.effects.shape
        batches = max(8, BATCHES // chains // 2 * 2)
        kept = np.empty(0) if draw.kept is None else draw.kept
        return cls(
            {
                "names": np.array(list(draw.parameters), str),
                "counts": np.array([0, 1, 1]),
                "origin": draw.effects.mean(axis=1, dtype=np.float64),
                "sums": np.zeros((batches, effects, chains)),
                "squares": np.zeros((batches, effects)),
                "trace": np.zeros((256, len(draw.parameters), chains)),
                "sample": np.zeros((max(2, KEPT // chains // 2 * 2), chains, len(kept)), kept.dtype),
            }
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What the constructor takes."""
        arrays = {name: getattr(self, name) for name in ("origin", "sums", "squares", "trace", "sample")}
        counts = np.array([self.draws, self.batch_size, self.stride])
        return arrays | {"names": np.array(self.names, str), "counts": counts}

    @property
    def batches(self) -> int:
        """Whole batches in each chain."""
        return self.draws // self.batch_size

    def add(self, draw: Draw) -> None:
        """Count one draw of every chain."""
        if self.batches == len(self.sums):
            half = len(self.sums) // 2
            for total in (self.sums, self.squares):
                for b in range(half):
                    total[b] = total[2 * b] + total[2 * b + 1]
                total[half:] = 0
            self.batch_size *= 2
        _accumulate(draw.effects, self.origin, self.sums[self.batches], self.squares[self.batches])

        if self.draws == len(self.trace):
            self.trace = np.concatenate([self.trace, np.zeros_like(self.trace)])
        for p, name in enumerate(self.names):
            self.trace[self.draws, p] = draw.parameters[name]

        if draw.kept is not None and self.draws % self.stride == 0:
            if self.draws // self.stride == len(self.sample):
                self.sample[: len(self.sample) // 2] = self.sample[::2]
                self.stride *= 2
            self.sample[self.draws // self.stride] = draw.kept.T
        self.draws += 1

    def traces(self, skip: int) -> dict[str, np.ndarray]:
        """Each parameter (chains by draws), without the first `skip` batches."""
        trace = self.trace[skip * self.batch_size : self.draws]
        return {name: trace[:, p].T.copy() for p, name in enumerate(self.names)}

    def kept(self, skip: int) -> np.ndarray:
        """The thinned sample (draws by values), without the first `skip` batches."""
        sample = self.sample[-(-skip * self.batch_size // self.stride) : -(-self.draws // self.stride)]
        return sample.reshape(len(sample) * sample.shape[1], sample.shape[2])

    def moments(self, skip: int, effects: np.ndarray | slice = slice(None)) -> Moments:
        """Moments of the chosen effects, without the first `skip` batches."""
        sums, chains = self.sums[skip:, effects], self.sums.shape[2]
        draws = chains * (self.draws - skip * self.batch_size)
        mean = sums.sum(axis=0).sum(axis=1) / draws
        variance = np.maximum(self.squares[skip:, effects].sum(axis=0) - draws * mean**2, 0) / (draws - 1)
        of_batches, lagged, between = _batch_moments(sums[: self.batches - skip], self.batch_size)
        # Batches are too few to show each effect's own lag-one correlation, so the mean one serves all.
        moving = of_batches > 0
        correlation = max(float(np.mean(lagged[moving] / of_batches[moving])), 0) if moving.any() else 0
        error = of_batches * (1 + 2 * correlation) * self.batch_size / draws
        half = (self.batches - skip) // 2 * self.batch_size
        within = np.maximum(variance - between * (1 - 0.5 / chains), 1e-12 * variance) * half / (half - 1)
        ratio = np.divide(between, within, out=np.zeros_like(within), where=within > 0)
        rhat = np.sqrt(1 - 1 / half + ratio)
        return Moments(self.origin[effects] + mean, np.sqrt(variance), np.sqrt(error), rhat)


@kernel
def _accumulate(effects: np.ndarray, origin: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    for i in range(len(effects)):
        square = 0.0
        for c in range(effects.shape[1]):
            deviation = effects[i, c] - origin[i]
            sums[i, c] += deviation
            square += deviation * deviation
        squares[i] += square


@kernel
def _batch_moments(sums: np.ndarray, size: int) -> np.ndarray:
    """Per effect: variance and lag-one covariance of the batch means, and variance of the half chains."""
    batches, effects, chains = sums.shape
    half = batches // 2
    out = np.zeros((3, effects))
    for i in range(effects):
        mean = sums[:, i].mean()
        for c in range(chains):
            last = early = late = 0.0
            for b in range(batches):
                deviation = (sums[b, i, c] - mean) / size
                out[0, i] += deviation**2 / (batches * chains - 1)
                out[1, i] += deviation * last / ((batches - 1) * chains)
                early += deviation * (b < half)
                late += deviation * (b >= batches - half)
                last = deviation
            out[2, i] += (early**2 + late**2) / (half**2 * (2 * chains - 1))
    return out
