"""Clusters of a pooled class's levels, which the same families keep to: the year-seasons of one herd, say.

A flat prior takes out whatever such levels share. Independent normal priors would not, and a herd's own
effect would pass for the merit of its families. So where the clusters differ, they get an effect as well.
"""

import numpy as np
import scipy.sparse as sp

from simlib.genetics.pedigree import Pedigree
from simlib.models.coding import Classes, incidence, within

# Modularity merges small clusters once a graph is large. This many linking animals is as far as it looks.
_LINKS_IN_VIEW = 4000
_EVIDENCE = 2.0  # standard errors; clusters that are added in vain cost a little time, and no bias


def clusters_of(classes: Classes, animals: np.ndarray, pedigree: Pedigree) -> np.ndarray:
    """Each level's cluster, by the Louvain method (Blondel et al. 2008). The traits play no part.

    An animal links the levels of its own records and its offspring's. Each has one unit of weight to share
    out, so a bull in wide use links them only weakly.
    """
    from sknetwork.clustering import Louvain

    count, size = len(classes.levels), len(pedigree)
    own = incidence(classes.codes, count).T @ incidence(animals, size)
    links = sp.csc_array(own + own @ (incidence(pedigree.sire, size) + incidence(pedigree.dam, size)))
    links = links[:, np.flatnonzero(np.diff(links.indptr) > 1)]
    if not links.nnz:
        return np.zeros(count, int)
    graph = sp.csr_matrix(links / links.sum(axis=0))
    search = Louvain(
        max(1, graph.shape[1] / _LINKS_IN_VIEW), "newman", return_probs=False, return_aggregate=False
    )
    return np.unique(search.fit(graph, force_bipartite=True).labels_row_, return_inverse=True)[1]


def clusters_differ(classes: Classes, clusters: np.ndarray, y: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether levels of one cluster are more alike than others, beyond what the `others` explain.

    Those are the codes of the model's further classes. The test sums the products of pairs of levels.
    """
    rows = (classes.codes >= 0) & ~np.isnan(y)
    coarser = [codes[rows] for codes in others if codes.max() < classes.codes.max()]
    left, codes = within(y[rows], coarser), classes.codes[rows]
    means = np.bincount(codes, left, len(clusters)) / np.sqrt(
        np.bincount(codes, minlength=len(clusters)).clip(1)
    )
    sums, squares, fourths = (np.bincount(clusters, means**power) for power in (1, 2, 4))
    variance = 2 * (squares**2 - fourths).sum()
    return bool(variance > 1e-12 and (sums**2 - squares).sum() > _EVIDENCE * np.sqrt(variance))
