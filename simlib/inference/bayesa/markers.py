"""The Gibbs sweep over SNP effects, for a pack of eight lanes (chains by traits) at once.

Up to five SNP share one byte per animal. Summing the residuals by byte gives the right-hand sides of all
five, and one table look-up applies their five changes. Cross-products within the group keep this the
exact single-site sampler.
"""

import numpy as np

from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.jit import fast_kernel, kernel
from simlib.numerics.lanes import WIDTH, fill, load, sqrt, store, swap
from simlib.threads import spread


class Markers:
    """Genotypes as codes. Inside, SNP are shuffled, and padded with some that do not vary.

    Each SNP is centred on its weighted mean among the recorded animals, which frees the intercept from
    the SNP effects. A missing call counts as the mean of all calls.

    Attributes
    ----------
    size
        SNP, with the padding.
    place
        Where each of the genotypes' SNP is.
    squares
        Each genotyped animal's sum of squared genotypes, centred on twice the allele frequencies.
    """

    def __init__(self, genotypes: Genotypes, recorded: np.ndarray, weights: np.ndarray) -> None:
        snps = len(genotypes.snps)
        radix = 4 if genotypes.tallies[:, MISSING].any() else 3
        widths = [width for width in range(1, 6) if radix**width <= 256]
        width = min(widths, key=lambda width: (len(recorded) + 1.5 * radix**width + 30) / width)
        self.size = -(-snps // width) * width
        # Neighbours in one group would often repeat a code, which stalls the summing.
        order = np.random.default_rng(0).permutation(snps)
        self.place = np.argsort(order)
        self.recorded, self.weights = recorded, weights.astype(np.float32)
        self.others = np.setdiff1d(np.arange(len(genotypes)), recorded)
        one, two = genotypes.by_snp()
        self.codes, self.other_codes = (
            _encode(one, two, order, animals, radix, width) for animals in (recorded, self.others)
        )

        values = np.zeros((self.size, radix))
        values[:snps, :3] = np.arange(3) - 2 * genotypes.frequencies[order, None]
        self.values, ones = (values**2).astype(np.float32), np.ones((1, self.size, WIDTH), np.float32)
        self.squares = np.empty(len(genotypes))
        self.squares[recorded] = self.times(ones, self.codes)[0]
        self.squares[self.others] = self.times(ones, self.other_codes)[0]
        self.cross = _centre(self.codes, self.weights, values, width)
        self.values = values.astype(np.float32)

    def times(self, effects: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Genomic values (all lanes by animals) of the animals in `codes` or `other_codes`."""
        if not codes.size:
            return np.empty((len(effects) * WIDTH, 0))
        return np.concatenate(
            spread(lambda pack: _multiply(codes, self.values, pack).T, effects), dtype=float
        )

    def sweep(
        self,
        rng: np.random.Generator,
        residuals: np.ndarray,
        standard: np.ndarray,
        precisions: np.ndarray,
        root: np.ndarray,
        residual_precision: np.ndarray,
        effects: np.ndarray,
    ) -> np.ndarray:
        """Draw every SNP's effects in turn, and return the change in the recorded animals' genomic values.

        Parameters
        ----------
        residuals
            Weighted mean residual of each recorded animal: chains by traits by animals.
        standard, effects
            Packs by SNP by lanes, both overwritten. The effects are root @ standard.
        precisions
            Prior precisions of `standard`: packs by (diagonal, off-diagonal) by SNP by lanes.
        root, residual_precision
            Chains by traits by traits.
        """
        gain = root.mT @ residual_precision
        matrices = np.concatenate([by_lane(gain), by_lane(gain @ root), by_lane(root)], axis=1)
        start = residuals.reshape(len(standard), WIDTH, -1).astype(np.float32)
        fill_normals(rng, effects)

        def one(pack: int) -> np.ndarray:
            working = _zeros(len(self.weights))
            working[:] = start[pack].T
            state = standard[pack], precisions[pack], matrices[pack], effects[pack]
            _sweep(self.codes, self.values, self.cross, self.weights, working, *state)
            return start[pack] - working.T

        return np.concatenate(spread(one, range(len(start))), dtype=float).reshape(residuals.shape)


def by_lane(matrices: np.ndarray) -> np.ndarray:
    """Each chain's matrix as packs by 2 by lanes, so that M v = diagonal * v + off_diagonal * swap(v)."""
    diagonal = matrices.diagonal(axis1=1, axis2=2)
    off = matrices[:, :, ::-1].diagonal(axis1=1, axis2=2) * (matrices.shape[1] == 2)
    return np.stack([diagonal.reshape(-1, WIDTH), off.reshape(-1, WIDTH)], axis=1).astype(np.float32)


def fill_normals(rng: np.random.Generator, out: np.ndarray) -> None:
    """Standard normals by Box and Muller, which numpy vectorises; `out` is float32, of even size."""
    flat = out.reshape(-1)
    for start in range(0, len(flat), 32768):
        halves = flat[start : start + 32768].reshape(2, -1)
        bits = rng.bit_generator.random_raw(halves.shape[1]).view(np.uint32).reshape(2, -1)
        radius, angle = (bits >> 1).view(np.int32).astype(np.float32) + np.float32(0.5)
        radius = np.sqrt(-2 * np.log(radius * np.float32(2.0**-31)))
        angle *= np.float32(np.pi * 2.0**-30)
        np.multiply(radius, np.cos(angle), out=halves[0])
        np.multiply(radius, np.sin(angle), out=halves[1])


@kernel
def draw_precisions(
    rng: np.random.Generator, df: float, traits: int, standard: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Each SNP's precision given its effects z: Wishart(df + 1, inv(df I + z z')). Returns their sums."""
    sums = np.zeros((len(standard) * WIDTH // traits, traits, traits))
    for pack in range(len(standard)):
        z, own, off = standard[pack], precisions[pack, 0], precisions[pack, 1]
        for j in range(len(z)):
            for lane in range(0, WIDTH, traits):
                chain, first = (pack * WIDTH + lane) // traits, 2 * rng.standard_gamma((df + 1) / 2)
                if traits == 1:
                    own[j, lane] = first / (df + z[j, lane] ** 2)
                else:
                    x, y = np.float64(z[j, lane]), np.float64(z[j, lane + 1])
                    s = np.sqrt(1 + (x * x + y * y) / df)
                    k = 1 / (df * s * (1 + s))  # I - k z z' is the root of inv(I + z z' / df)
                    xx, xy, yy = 1 - k * x * x, -k * x * y, 1 - k * y * y
                    a, b = np.sqrt(first), rng.standard_normal()  # Bartlett's decomposition
                    top, bottom, second = xx * a + xy * b, xy * a + yy * b, 2 * rng.standard_gamma(df / 2)
                    own[j, lane] = (top * top + xy * xy * second) / df
                    own[j, lane + 1] = (bottom * bottom + yy * yy * second) / df
                    off[j, lane] = off[j, lane + 1] = (top * bottom + xy * yy * second) / df
                    sums[chain, 1, 1] += own[j, lane + 1]
                    sums[chain, 0, 1] = sums[chain, 1, 0] = sums[chain, 0, 1] + off[j, lane]
                sums[chain, 0, 0] += own[j, lane]
    return sums


def change_basis(basis: np.ndarray, standard: np.ndarray, precisions: np.ndarray) -> None:
    """Express `standard` and its precisions for root @ basis, leaving the effects as they are."""
    matrices = np.concatenate([by_lane(np.linalg.inv(basis)), by_lane(basis.mT)], axis=1)
    for arrays in zip(matrices, standard, precisions, strict=True):
        _change_basis(*arrays)


@kernel
def _change_basis(matrices: np.ndarray, standard: np.ndarray, precisions: np.ndarray) -> None:
    inverse, inverse_off, a, b = load(matrices, 0), load(matrices, 1), load(matrices, 2), load(matrices, 3)
    prior, prior_off = precisions[0], precisions[1]
    for j in range(len(standard)):
        z, own, off = load(standard, j), load(prior, j), load(prior_off, j)
        store(standard, j, inverse * z + inverse_off * swap(z))
        near, far = a * own + b * off, a * off + b * swap(own)
        store(prior, j, near * a + far * b)
        store(prior_off, j, near * swap(b) + far * swap(a))


@kernel
def _zeros(rows: int) -> np.ndarray:
    """Rows of zeros, none of which lies across two cache lines: numba aligns its arrays to 32 bytes."""
    return np.zeros((rows, WIDTH), np.float32)


@kernel
def _encode(
    one: np.ndarray, two: np.ndarray, order: np.ndarray, animals: np.ndarray, radix: int, width: int
) -> np.ndarray:
    codes = np.zeros((-(-len(order) // width), len(animals)), np.uint8)
    for j, snp in enumerate(order):
        row, low, high, unit = codes[j // width], one[snp], two[snp], radix ** (j % width)
        for i, animal in enumerate(animals):
            word, bit = np.uint64(animal >> 6), np.uint64(animal & 63)
            a, b = np.int64(low[word] >> bit) & 1, np.int64(high[word] >> bit) & 1
            row[i] += unit * ((a ^ b) | (b << 1))
    return codes


@fast_kernel
def _centre(codes: np.ndarray, weights: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
    """Centre the values in place, and return each SNP's weighted cross-products with its group."""
    radix = values.shape[1]
    size = radix**width
    digits = np.array([[code // radix**k % radix for code in range(size)] for k in range(width)])
    cross, x, mass = np.empty((len(values), width), np.float32), np.empty((width, size)), np.empty(size)
    for group in range(len(codes)):
        mass[:] = 0
        for i in range(len(weights)):
            mass[codes[group, i]] += weights[i]
        for k in range(width):
            j, mean = group * width + k, 0.0
            for code in range(size):
                x[k, code] = values[j, digits[k, code]]
                mean += mass[code] * x[k, code]
            mean /= mass.sum()
            x[k] -= mean
            values[j] -= mean
            for other in range(k + 1):
                total = 0.0
                for code in range(size):
                    total += mass[code] * x[k, code] * x[other, code]
                cross[j, other] = cross[j - k + other, k] = total
    return cross


@fast_kernel
def _tabulate(
    table: np.ndarray, values: np.ndarray, first: int, width: int, rows: np.ndarray, top: int
) -> None:
    """For each code, the sum over the group from SNP `first` of genotype times its row, from `top`."""
    store(table, 0, fill(0))
    size = 1
    for k in range(width):
        for digit in range(values.shape[1] - 1, -1, -1):
            term = fill(values[first + k, digit]) * load(rows, top + k)
            for code in range(size):
                store(table, digit * size + code, load(table, code) + term)
        size *= values.shape[1]


@fast_kernel
def _multiply(codes: np.ndarray, values: np.ndarray, effects: np.ndarray) -> np.ndarray:
    width = len(values) // len(codes)
    out, table = _zeros(codes.shape[1]), _zeros(256)
    for group in range(len(codes)):
        _tabulate(table, values, group * width, width, effects, group * width)
        for i in range(len(out)):
            store(out, i, load(out, i) + load(table, codes[group, i]))
    return out


@fast_kernel
def _sweep(
    codes: np.ndarray,
    values: np.ndarray,
    cross: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    standard: np.ndarray,
    precisions: np.ndarray,
    matrices: np.ndarray,
    effects: np.ndarray,
) -> None:
    """`effects` brings standard normals in. One trait is the case of zero off-diagonals."""
    radix, width = values.shape[1], cross.shape[1]
    table, sums, sides, changes = _zeros(256), _zeros(256), _zeros(width), _zeros(width)
    prior, prior_off = precisions[0], precisions[1]
    gain = load(matrices, 0)
    gain_off = load(matrices, 1)
    data = load(matrices, 2)
    data_off = load(matrices, 3)
    root, root_off, zero = load(matrices, 4), load(matrices, 5), fill(0)
    for group in range(len(codes)):
        last, first, size = max(group - 1, 0), group * width, radix**width
        for code in range(size):
            store(sums, code, zero)
        for i in range(len(weights)):
            residual, code = load(residuals, i) - load(table, codes[last, i]), codes[group, i]
            store(sums, code, load(sums, code) + fill(weights[i]) * residual)
            store(residuals, i, residual)

        for k in range(width - 1, -1, -1):  # fold the sums, one digit at a time
            size //= radix
            side = zero
            for digit in range(radix):
                total = zero
                for code in range(size):
                    part = load(sums, digit * size + code)
                    total = total + part
                    if digit:
                        store(sums, code, load(sums, code) + part)
                side = side + fill(values[first + k, digit]) * total
            store(sides, k, side)

        for k in range(width):
            j, side = first + k, load(sides, k)
            for other in range(k):
                side = side - fill(cross[j, other]) * load(changes, other)
            square, old, noise = fill(cross[j, k]), load(standard, j), load(effects, j)
            own, off = load(prior, j) + square * data, load(prior_off, j) + square * data_off
            determinant = own * swap(own) - off * off
            s = sqrt(determinant)  # the square root of a 2 x 2 matrix P is (P + s I) / sqrt(trace + 2 s)
            noise = ((own + s) * noise + off * swap(noise)) / sqrt(own + swap(own) + s + s)
            side = (
                gain * side + gain_off * swap(side) + (square * (data * old + data_off * swap(old)) + noise)
            )
            new = (swap(own) * side - off * swap(side)) / determinant
            store(standard, j, new)
            store(effects, j, root * new + root_off * swap(new))
            store(changes, k, root * (new - old) + root_off * swap(new - old))
        _tabulate(table, values, first, width, changes, 0)
    for i in range(len(weights)):
        store(residuals, i, load(residuals, i) - load(table, codes[len(codes) - 1, i]))
