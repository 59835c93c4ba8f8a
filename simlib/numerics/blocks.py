"""Algebra on stacks of small matrices, such as one for each record.

LAPACK is called once for each matrix, so stacks of 1 x 1 matrices take a short cut.
"""

import numpy as np
import scipy.sparse as sp


def inverse(stack: np.ndarray) -> np.ndarray:
    return 1 / stack if stack.shape[-1] == 1 else np.linalg.inv(stack)


def cholesky(stack: np.ndarray) -> np.ndarray:
    """The lower roots."""
    return np.sqrt(stack) if stack.shape[-1] == 1 else np.linalg.cholesky(stack)


def log_determinant(stack: np.ndarray) -> np.ndarray:
    return np.log(stack[..., 0, 0]) if stack.shape[-1] == 1 else np.linalg.slogdet(stack)[1]


def product(*stacks: np.ndarray) -> np.ndarray:
    """The matrix product, from left to right."""
    result = stacks[0]
    for stack in stacks[1:]:
        result = result * stack if result.shape[-1] == 1 else result @ stack
    return result


def clip_eigenvalues(stack: np.ndarray, least: float, most: float) -> np.ndarray:
    """The nearest symmetric matrices whose eigenvalues lie in this range."""
    if stack.shape[-1] == 1:
        return np.clip(stack, least, most)
    values, vectors = np.linalg.eigh(stack)
    return (vectors * np.clip(values, least, most)[..., None, :]) @ vectors.mT


def slope_in_matrix(root: np.ndarray, slope_in_root: np.ndarray) -> np.ndarray:
    """A function's gradient in symmetric matrices, from its gradient in their lower roots (Murray 2016)."""
    size, unroot = root.shape[-1], inverse(root)
    half = product(root.mT, slope_in_root) * (np.tri(size) - np.eye(size) / 2)
    return product(unroot.mT, (half + half.mT) / 2, unroot)


def block_diagonal(stack: np.ndarray) -> sp.csr_array:
    count, size, _ = stack.shape
    columns = np.arange(count * size, dtype=np.int32).reshape(count, 1, size).repeat(size, axis=1)
    starts = np.arange(0, stack.size + 1, size, dtype=np.int32)
    return sp.csr_array((stack.ravel(), columns.ravel(), starts), (count * size,) * 2)
