"""The driver of every sampler: burn-in, stopping rule, diagnostics and checkpoints."""

import hashlib
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from simlib import __version__
from simlib.dataset import Dataset
from simlib.errors import ConvergenceError, InputError
from simlib.inference.mcmc.tallies import Draw, Moments, Tallies
from simlib.models.spec import Chains, Model
from simlib.progress import Progress
from simlib.store import load_arrays, save_arrays

State = dict[str, np.ndarray]

RHAT_LIMIT = 1.05
SINGLE_RHAT_LIMIT = 1.2  # for the worst of very many breeding values
LEAST_EFFECTIVE_SIZE = 50  # for chains of a fixed length
LEAST_DRAWS = 24  # in each chain
CHECKPOINT_SECONDS = 60.0
EFFECTS = "breeding values"
COLUMNS = ["parameter", "mean", "sd", "hpd_lower", "hpd_upper", "mcse", "effective_size", "rhat", "geweke"]


class Sampler(Protocol):
    """Advances all chains together. Whatever changes between rounds lives in the state or in `rng`."""

    chains: int  # default
    burn_in: int  # default

    @property
    def watched(self) -> np.ndarray | slice:
        """The rows of `Draw.effects` that the stopping rule looks at."""

    def start(self, rng: np.random.Generator, chains: int) -> State:
        """Dispersed starting values."""

    def step(self, state: State, rng: np.random.Generator, warming: bool) -> Draw:
        """One round, changing the state in place. A sampler may tune itself only while warming."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Chains that have mixed.

    Attributes
    ----------
    mean, sd, mcse
        Of each row of `Draw.effects`.
    traces
        Each parameter, chains by draws.
    kept
        Draws of `Draw.kept` by its rows.
    diagnostics
        COLUMNS for each parameter that varies, with 95% HPD intervals and the worst chain's Geweke z.
        The last row is for the watched effects: harmonic mean effective size, root mean square R-hat.
    effective_size
        That of the watched effects.
    note
        The chains' lengths, in a sentence.
    draws, state
        The rounds of all chains after burn-in, and the sampler's last state.
    """

    mean: np.ndarray
    sd: np.ndarray
    mcse: np.ndarray
    traces: dict[str, np.ndarray]
    kept: np.ndarray
    diagnostics: pd.DataFrame
    effective_size: float
    note: str
    draws: int
    state: State


def fingerprint(dataset: Dataset, model: Model, *more: object) -> str:
    """A digest of all that a chain depends on; `more` takes further arrays and plain values."""
    model = replace(model, chains=Chains())
    parts = [model, list(dataset.records), pd.util.hash_pandas_object(dataset.records, index=False), *more]
    if (pedigree := dataset.pedigree) is not None:
        parts += [pedigree.ids, pedigree.sire, pedigree.dam, pedigree.maternal_grandsires, pedigree.gamma]
        parts.append(pedigree.parent_generations)
    if (genotypes := dataset.genotypes) is not None:
        parts += [genotypes.ids, genotypes.one, genotypes.two]
    digest = hashlib.sha256(__version__.encode())
    for part in parts:
        if isinstance(part, np.ndarray | pd.Series | pd.Index):
            array = np.asarray(part)
            digest.update(np.ascontiguousarray(array.astype(str) if array.dtype == object else array).data)
            part = array.shape
        digest.update(repr(part).encode())
    return digest.hexdigest()


def run_chains(
    sampler: Sampler, plan: Chains, seed: int, *, checkpoint: Path | None = None, fingerprint: str = ""
) -> Posterior:
    """Sample as the plan says, or raise ConvergenceError.

    A checkpoint with the same fingerprint is resumed, and gives the numbers of an unbroken run. It is
    removed once the chains have mixed. If they have not, a run with more rounds goes on from it.
    """
    chains = sampler.chains if plan.chains is None else plan.chains
    last = plan.max_rounds if plan.rounds is None else plan.rounds
    burn_in = min(sampler.burn_in, last // 2) if plan.burn_in is None else plan.burn_in
    if min(chains, plan.thin, plan.effective_size) < 1 or burn_in < 0:
        raise InputError("chains, thinning and effective size must be at least 1, and burn-in at least 0")
    if (last - burn_in) // plan.thin < LEAST_DRAWS:
        raise InputError(
            f"{last} rounds, less a burn-in of {burn_in} and thinned by {plan.thin}, leave fewer than "
            f"{LEAST_DRAWS} draws in a chain: too few to tell whether it has mixed"
        )

    key = repr((fingerprint, replace(plan, rounds=plan.rounds and 1, max_rounds=1), seed, chains, burn_in))
    rng = np.random.default_rng(seed)
    done, state, tallies = _resume(checkpoint, key, rng, last) or (0, sampler.start(rng, chains), None)
    skip, saved = None, time.monotonic()
    aim = f" of {plan.rounds}" if plan.rounds else f", until effective size {plan.effective_size}"
    with Progress() as progress:
        while done < last and skip is None:
            draw = sampler.step(state, rng, done < burn_in)
            done += 1
            if done > burn_in and (done - burn_in) % plan.thin == 0:
                tallies = tallies or Tallies.shaped_like(draw)
                tallies.add(draw)
                if plan.rounds is None and tallies.draws % tallies.batch_size == 0:
                    skip = _enough(tallies, sampler.watched, plan.effective_size)
            progress.show(f"{'Burn-in' if done <= burn_in else 'Sampling'}: round {done}{aim}")
            if checkpoint is not None and skip is None and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                _save(checkpoint, key, rng, done, state, tallies)
                saved = time.monotonic()

    assert tallies is not None
    if skip is None:
        skip = 0
        goal = plan.effective_size if plan.rounds is None else min(plan.effective_size, LEAST_EFFECTIVE_SIZE)
        if fault := _fault(tallies, skip, sampler.watched, goal):
            if checkpoint is not None:
                _save(checkpoint, key, rng, done, state, tallies)
            raise ConvergenceError(
                f"the chains have not mixed after {done} rounds: {fault}. "
                "Allow more rounds, fix the variances, or give them a firmer prior"
            )
    if checkpoint is not None:
        checkpoint.unlink(missing_ok=True)
    note = (
        f"{chains} {'chains' if chains > 1 else 'chain'} of {done} rounds; the first "
        f"{burn_in + skip * tallies.batch_size * plan.thin} were discarded as burn-in"
        + (f", and 1 in {plan.thin} of the rest was kept." if plan.thin > 1 else ".")
    )
    return _posterior(tallies, skip, sampler.watched, note, chains * (done - burn_in), state)


def _enough(tallies: Tallies, watched: np.ndarray | slice, goal: int) -> int | None:
    """The batches to discard as further burn-in, if the rest will do."""
    for skip in (0, tallies.batches // 4, tallies.batches // 2):
        draws = tallies.draws - skip * tallies.batch_size
        if draws < max(LEAST_DRAWS, goal / tallies.sums.shape[2]) or tallies.batches - skip < 4:
            break
        if not _fault(tallies, skip, watched, goal):
            return skip
    return None


def _fault(tallies: Tallies, skip: int, watched: np.ndarray | slice, goal: int) -> str | None:
    """Why these draws are not yet a result."""
    if not (np.isfinite(tallies.trace).all() and np.isfinite(tallies.squares).all()):
        raise ConvergenceError("the sampler ran away to values that are not finite; give a firmer prior")
    for name, trace in tallies.traces(skip).items():
        if np.ptp(trace) > 0 and (fault := _judge(name, *_mixing(trace), goal)):
            return fault
    moments = tallies.moments(skip, watched)
    if not moments.sd.any():
        return f"the {EFFECTS} never moved"
    if moments.rhat.max() > SINGLE_RHAT_LIMIT:
        return f"one of the {EFFECTS} has R-hat {moments.rhat.max():.3g} (limit {SINGLE_RHAT_LIMIT})"
    return _judge(f"the {EFFECTS}", *_pooled_mixing(moments), goal)


def _judge(name: str, size: float, rhat: float, goal: int) -> str | None:
    if not rhat <= RHAT_LIMIT:
        return f"R-hat of {name} is {rhat:.3f} (limit {RHAT_LIMIT})"
    if not size >= goal:
        return f"the effective size of {name} is {size:.0f} (goal {goal})"
    return None


def _mixing(trace: np.ndarray) -> tuple[float, float]:
    """Bulk effective size and rank-normalised split R-hat (Vehtari et al. 2021)."""
    if len(trace) == 1:
        trace = trace[0, trace.shape[1] % 2 :].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(array_stats.ess(trace, method="bulk")), float(array_stats.rhat(trace))


def _pooled_mixing(moments: Moments) -> tuple[float, float]:
    moving = moments.sd > 0
    error = np.mean((moments.mcse[moving] / moments.sd[moving]) ** 2)
    return float(1 / error), float(np.sqrt(np.mean(moments.rhat[moving] ** 2)))


def _geweke(chain: np.ndarray) -> float:
    """The mean of the first tenth less that of the last half, in standard errors (Geweke 1992)."""
    parts = chain[: max(len(chain) // 10, 8)], chain[len(chain) // 2 :]
    error = np.linalg.norm([float(array_stats.mcse(part[None])) for part in parts])
    return float((parts[0].mean() - parts[1].mean()) / error) if error > 0 else np.nan


def _posterior(
    tallies: Tallies, skip: int, watched: np.ndarray | slice, note: str, draws: int, state: State
) -> Posterior:
    traces, rows = tallies.traces(skip), []
    for name, trace in traces.items():
        if np.ptp(trace) > 0:
            lower, upper = array_stats.hdi(trace.ravel(), 0.95)
            errors = trace.std(ddof=1), lower, upper, float(array_stats.mcse(trace))
            rows.append([name, trace.mean(), *errors, *_mixing(trace), max(map(_geweke, trace), key=abs)])
    size, rhat = _pooled_mixing(tallies.moments(skip, watched))
    rows.append([EFFECTS, *[np.nan] * 5, size, rhat, np.nan])
    effects, table = tallies.moments(skip), pd.DataFrame(rows, columns=COLUMNS)
    return Posterior(
        effects.mean, effects.sd, effects.mcse, traces, tallies.kept(skip), table, size, note, draws, state
    )


def _save(
    path: Path, key: str, rng: np.random.Generator, done: int, state: State, tallies: Tallies | None
) -> None:
    arrays = {f"state.{name}": value for name, value in state.items()}
    if tallies is not None:
        arrays |= {f"tallies.{name}": value for name, value in tallies.to_arrays().items()}
    save_arrays(path, {"key": key, "rng": json.dumps(rng.bit_generator.state), "done": done, **arrays})


def refuse_foreign_checkpoint(path: Path) -> None:
    """A sampler would overwrite a file of that name, and in the end delete it."""
    try:
        ours = "rng" in load_arrays(path, "rng")
    except (ValueError, OSError, EOFError, TypeError, BadZipFile):
        ours = False
    if not ours:
        raise InputError(f"{path} is not a sampler's checkpoint. Choose another folder, or move it away")


def _resume(
    path: Path | None, key: str, rng: np.random.Generator, last: int
) -> tuple[int, State, Tallies | None] | None:
    if path is None or not path.exists():
        return None
    refuse_foreign_checkpoint(path)
    arrays = load_arrays(path)
    if str(arrays["key"]) != key or arrays["done"] > last:
        return None
    rng.bit_generator.state = json.loads(str(arrays["rng"]))
    state, tallies = (
        {name.removeprefix(part): value for name, value in arrays.items() if name.startswith(part)}
        for part in ("state.", "tallies.")
    )
    return int(arrays["done"]), state, Tallies(tallies) if tallies else None
