"""Pedigrees and the algebra of their relationship matrix A."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from simlib.genetics.inbreeding import inbreeding
from simlib.jit import kernel
from simlib.numerics import memory
from simlib.numerics.simd import add_row

_LEAST_MENDELIAN = 1e-7  # a line that has been selfed for long has none left, and its A would have no inverse


@dataclass(frozen=True, eq=False)
class Pedigree:
    """Animals in an order that puts parents first.

    Attributes
    ----------
    ids
        Identifiers, as text.
    sire, dam
        Row of each parent; -1 is unknown, and -2 - k is unknown-parent group ``groups[k]``.
    groups
        Names of the unknown-parent groups.
    maternal_grandsires
        Whether ``dam`` holds the dam's sire, as in many sire models.
    gamma
        The relationships among the metafounders, which are the first rows. Empty if there are none.
    parent_generations
        Of each animal's parents, or empty. With them, the last of the `groups` is a slope: every grouped
        parent has it once for each generation.
    """

    ids: np.ndarray
    sire: np.ndarray
    dam: np.ndarray
    groups: tuple[str, ...] = field(default=())
    maternal_grandsires: bool = False
    gamma: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    parent_generations: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        for name in ("sire", "dam"):
            parent = np.ascontiguousarray(getattr(self, name), np.int64)
            if parent.shape != (len(self.ids),) or (parent >= np.arange(len(parent))).any():
                raise ValueError(f"each {name} must come before its offspring")
            object.__setattr__(self, name, parent)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def unrelated(cls, ids: np.ndarray) -> "Pedigree":
        """A pedigree of founders."""
        return cls(ids, np.full(len(ids), -1), np.full(len(ids), -1))

    def with_founders(self, ids: np.ndarray) -> "Pedigree":
        """This pedigree with more founders at its end."""
        unknown = np.full(len(ids), -1)
        return replace(
            self,
            ids=np.concatenate([self.ids, ids]),
            sire=np.concatenate([self.sire, unknown]),
            dam=np.concatenate([self.dam, unknown]),
        )

    def with_dams_for(self, animals: np.ndarray, names: np.ndarray) -> "Pedigree":
        """With a new dam, in front of all, for each of these rows. She is of the group that she replaces."""
        sire, dam = (np.where(side >= 0, side + len(names), side) for side in (self.sire, self.dam))
        group, dam[animals] = dam[animals], np.arange(len(names))
        return replace(
            self, ids=np.append(names, self.ids), sire=np.append(group, sire), dam=np.append(group, dam)
        )

    def pruned(self, animals: np.ndarray, depth: int) -> "Pedigree":
        """These rows and so many generations of their ancestors. Every link among those stays."""
        is_kept = np.zeros(len(self), bool)
        is_kept[animals] = True
        for _ in range(depth):
            parents = np.append(self.sire[animals], self.dam[animals])
            parents = np.unique(parents[parents >= 0])
            animals = parents[~is_kept[parents]]
            is_kept[animals] = True
        place = np.where(is_kept, is_kept.cumsum() - 1, -1)
        sire, dam = (
            np.where(side >= 0, place[side.clip(0)], side)[is_kept] for side in (self.sire, self.dam)
        )
        return replace(self, ids=self.ids[is_kept], sire=sire, dam=dam)

    @property
    def founders(self) -> np.ndarray:
        """Which animals have no known parent. A metafounder is neither an animal nor a known parent."""
        first = len(self.gamma)
        return (self.sire < first) & (self.dam < first) & (np.arange(len(self)) >= first)

    @property
    def relates_animals(self) -> bool:
        """Whether any animal has a known parent."""
        return bool((np.maximum(self.sire, self.dam) >= len(self.gamma)).any())

    @property
    def founder_variance(self) -> float:
        """The variance among founders, as a share of the genetic variance (Legarra et al. 2015)."""
        return float(1 + np.diag(self.gamma).mean() / 2 - self.gamma.mean()) if len(self.gamma) else 1.0

    @cached_property
    def generations(self) -> np.ndarray:
        """Each animal's `depth`. A founder that is a parent goes by its earliest offspring instead."""
        depth, parents = self.depth, np.concatenate([self.sire, self.dam])
        earliest = np.full(len(self), depth.max(initial=0) + 1)
        np.minimum.at(earliest, parents[parents >= 0], np.tile(depth, 2)[parents >= 0])
        return np.where(self.founders & (earliest <= depth.max(initial=0)), earliest - 1, depth)

    @property
    def depth(self) -> np.ndarray:
        """Each animal's longest line of known ancestors."""
        return _depths(self.sire.astype(np.int64), self.dam.astype(np.int64))

    @property
    def inbreeding(self) -> np.ndarray:
        """Wright's F."""
        return self._diagonals[0]

    @cached_property
    def mendelian(self) -> np.ndarray:
        """Variance of each Mendelian sampling term, as a share of the genetic variance."""
        return np.maximum(self._diagonals[1], _LEAST_MENDELIAN)

    @cached_property
    def log_determinant(self) -> float:
        """Of A."""
        return float(np.log(self.mendelian[len(self.gamma) :]).sum() + np.linalg.slogdet(self.gamma)[1])

    def times(self, x: np.ndarray) -> np.ndarray:
        """A @ x by Colleau's (2002) two sweeps; x is animals by columns."""
        y = np.array(x, np.float64, order="C")
        _ascend(self.sire, self.dam, self._dam_share, y)
        return self._from_ancestors(self.gamma, self.mendelian, y)

    def drop(self, normals: np.ndarray) -> np.ndarray:
        """Breeding values with covariance A, from standard normals (animals by columns)."""
        y = np.array(normals, np.float64, order="C")
        return self._from_ancestors(np.linalg.cholesky(self.gamma), np.sqrt(self.mendelian), y)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Columns with covariance A."""
        return self.drop(rng.standard_normal((len(self), count)))

    def variance_among(self, animals: np.ndarray) -> float:
        """1 + F - 2f: the expected variance among these rows, as a share of the genetic variance."""
        share = np.bincount(animals, minlength=len(self))[:, None] / len(animals)
        return float(1 + self.inbreeding[animals].mean() - (share * self.times(share)).sum())

    def block(self, animals: np.ndarray) -> np.ndarray:
        """The dense block of A for these rows."""
        out = np.empty((len(animals), len(animals)))
        for start in range(0, len(animals), 32):
            part = animals[start : start + 32]
            unit = np.zeros((len(self), len(part)))
            unit[part, np.arange(len(part))] = 1
            out[start : start + 32] = self.times(unit)[animals].T
        return out

    @cached_property
    def inverse(self) -> sp.csr_array:
        """The inverse of A, with inbreeding (Quaas 1976)."""
        n = len(self)
        sampling = sp.eye_array(n, format="csr")
        for parent, share in ((self.sire, 0.5), (self.dam, self._dam_share)):
            known = np.flatnonzero(parent >= 0)
            sampling = sampling - sp.csr_array((np.full(len(known), share), (known, parent[known])), (n, n))
        own = sp.diags_array(1 / self.mendelian[len(self.gamma) :])
        precision = sp.block_diag([np.linalg.inv(self.gamma), own]) if len(self.gamma) else own
        return sp.csr_array(sampling.T @ precision @ sampling)

    @cached_property
    def group_shares(self) -> np.ndarray:
        """Q: the share of each animal's genes that comes from each unknown-parent group."""
        if self.groups:  # a model takes a copy for its recorded animals
            purpose = f"tracing {len(self.groups):,} unknown-parent groups through {len(self):,} animals"
            memory.require(16 * len(self) * len(self.groups), purpose)
        shares = np.zeros((len(self), len(self.groups)))
        for parent, share in ((self.sire, 0.5), (self.dam, self._dam_share)):
            grouped = np.flatnonzero(parent < -1)
            shares[grouped, -2 - parent[grouped]] += share
            if len(self.parent_generations):
                shares[grouped, -1] += share * self.parent_generations[grouped]
        _descend(self.sire, self.dam, self._dam_share, np.ones(len(self)), shares)
        return shares

    def _from_ancestors(self, metafounders: np.ndarray, own: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Scale each row of y by its own term, and add its parents' shares, in place."""
        first = len(self.gamma)
        y[:first] = metafounders @ y[:first]
        _descend(self.sire, self.dam, self._dam_share, np.concatenate([np.ones(first), own[first:]]), y)
        return y

    @property
    def _dam_share(self) -> float:
        return 0.25 if self.maternal_grandsires else 0.5

    @cached_property
    def _diagonals(self) -> tuple[np.ndarray, np.ndarray]:
        return inbreeding(self.sire, self.dam, self._dam_share, self.depth, self.gamma)


@kernel
def parents_first(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows (animals by two parents) and, if there is none, a loop of ancestors.

    The search goes depth first, so that each animal moves up only as far as its offspring require.
    """
    order, path = np.empty(len(parents), np.int64), np.empty(len(parents) + 1, np.int64)
    step, placed = np.full(len(parents), -1), 0  # each animal's place on the path, and -2 once it is placed
    for start in range(len(parents)):
        last = 0 if step[start] == -1 else -1
        path[0] = start
        while last >= 0:
            animal, pending = path[last], -1
            step[animal] = last
            for parent in parents[animal]:
                if pending < 0 and parent >= 0 and step[parent] != -2:
                    pending = parent
            if pending < 0:
                step[animal], order[placed] = -2, animal
                placed, last = placed + 1, last - 1
                continue
            last += 1
            path[last] = pending
            if step[pending] >= 0:
                return order, path[step[pending] : last + 1]
    return order, path[:0]


@kernel
def _ascend(sire: np.ndarray, dam: np.ndarray, dam_share: float, y: np.ndarray) -> None:
    for i in range(len(y) - 1, -1, -1):
        if sire[i] >= 0:
            add_row(y, sire[i], 0.5, y, i)
        if dam[i] >= 0:
            add_row(y, dam[i], dam_share, y, i)


@kernel
def _descend(sire: np.ndarray, dam: np.ndarray, dam_share: float, scale: np.ndarray, y: np.ndarray) -> None:
    for i in range(len(y)):
        for c in range(y.shape[1]):
            y[i, c] *= scale[i]
        if sire[i] >= 0:
            add_row(y, i, 0.5, y, sire[i])
        if dam[i] >= 0:
            add_row(y, i, dam_share, y, dam[i])


@kernel
def _depths(sire: np.ndarray, dam: np.ndarray) -> np.ndarray:
    depth = np.zeros(len(sire), np.int64)
    for i in range(len(sire)):
        for parent in (sire[i], dam[i]):
            if parent >= 0:
                depth[i] = max(depth[i], depth[parent] + 1)
    return depth
