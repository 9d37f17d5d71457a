"""Permutation tests of the between-class sum of squares, for many columns at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks

PERMUTATION_COUNT = 1000
BIN_COUNT = 8192
BINS_PER_UNIT = 100
"""A pooled null distribution is a histogram of the square root of the statistic."""
TIE_FACTOR = 1 - 1e-4
"""A permuted statistic of at least this fraction of the observed one counts as extreme, which allows for rounding."""
MIN_EXTREME_COUNT = 50
"""A p-value that rests on fewer extreme permutations is estimated again, from more."""
MAX_RELEVANT_P_VALUES = np.array([[0.6], [0.1]])
"""Larger p-values of level and of spread are about 1 once they are weighted, so they need not be exact."""
REFINEMENT_ROUND_COUNT = 3
MIN_ROUND_SIZE = 2**18
MAX_COLUMN_DRAWS = 2**20


@dataclass(frozen=True)
class PermutationDesign:
    """The class `codes` of n rows, which are exchangeable within `blocks`.

    Block 0 has the subjects of one class, with one row each. A subject with several classes is a block of its own.
    """

    codes: np.ndarray
    n_classes: int
    blocks: np.ndarray

    def get_block_membership(self) -> sparse.csr_array:
        """Return the (n_blocks, n) indicators."""
        row_count = len(self.blocks)
        return sparse.csr_array((np.ones(row_count, dtype=np.float32), (self.blocks, np.arange(row_count))))

    def center_blocks(self, values: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
        """Subtract each block's mean, on which no permutation has an effect, from its measured entries."""
        membership = self.get_block_membership()
        return (values - (membership @ values / (membership @ is_measured).clip(1))[self.blocks]) * is_measured

    def run_tests(
        self, matrices: np.ndarray, is_measured: np.ndarray, is_irregular: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Test the columns of `matrices`, the (2, n, p) standardised levels and spreads.

        Return the (2, p) bins of their statistics, the (2, `BIN_COUNT`) histograms of all permuted statistics, and
        (2, p) p-values from each column's own permutations, which are NaN except where (2, p) `is_irregular`.
        """
        permuted = self.codes[self._draw_orders(PERMUTATION_COUNT, rng)]
        mask = is_measured[:, :1] if is_measured.all() else is_measured
        observed = next(self._iter_statistics(self.codes[None], matrices, mask))[:, 0]
        histograms = np.zeros((len(matrices), BIN_COUNT), dtype=np.int64)
        extreme_counts = np.zeros(observed.shape, dtype=np.int64)
        for statistics in self._iter_statistics(permuted, matrices, mask):
            histograms += [np.bincount(_to_bins(values).ravel(), minlength=BIN_COUNT) for values in statistics]
            if is_irregular.any():
                extreme_counts += (statistics >= TIE_FACTOR * observed[:, None]).sum(1)

        # With missing entries, those permutations only approximate the test among the measured ones.
        is_approximate = ~is_measured.all(0) & (extreme_counts < MAX_RELEVANT_P_VALUES * PERMUTATION_COUNT)
        draw_counts = np.full(observed.shape, PERMUTATION_COUNT)
        round_size = max(PERMUTATION_COUNT * observed.shape[1], MIN_ROUND_SIZE)
        for _ in range(REFINEMENT_ROUND_COUNT):
            # The unresolved tests share a fixed number of draws: the more discoveries, the larger their threshold.
            is_unresolved = is_irregular & (is_approximate | (extreme_counts < MIN_EXTREME_COUNT))
            max_draws = min(round_size // max(is_unresolved.sum(), 1), MAX_COLUMN_DRAWS)
            next_counts = np.minimum(2 * MIN_EXTREME_COUNT * draw_counts // extreme_counts.clip(1), max_draws)
            for test, column in np.argwhere(is_unresolved & (is_approximate | (next_counts > 2 * draw_counts))):
                side = isqrt(max(next_counts[test, column], PERMUTATION_COUNT))
                rows = is_measured[:, column]
                design = replace(self, codes=self.codes[rows], blocks=self.blocks[rows])
                extreme_counts[test, column] = design._count_extremes(matrices[test, rows, column], side, rng)
                draw_counts[test, column] = side**2
            is_approximate[:] = False
        return _to_bins(observed), histograms, np.where(is_irregular, (extreme_counts + 1) / (draw_counts + 1), np.nan)

    def _count_extremes(self, values: np.ndarray, side: int, rng: np.random.Generator) -> int:
        """Count the extreme statistics of one complete column, in `side` orders of it against `side` of the codes."""
        mask = np.ones((len(values), 1), dtype=bool)
        threshold = TIE_FACTOR * next(self._iter_statistics(self.codes[None], values[None, :, None], mask)).item()
        orders = self._draw_orders(2 * side, rng)
        chunks = self._iter_statistics(self.codes[orders[:side]], values[orders[side:]].T[None], mask)
        return sum(int(np.count_nonzero(statistics >= threshold)) for statistics in chunks)

    def _draw_orders(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, n) permutations of the row indices, within the blocks."""
        orders = np.argsort(self.blocks + rng.random((count, len(self.blocks))), axis=1)
        return orders[:, self.blocks.argsort().argsort()]

    def _iter_statistics(self, codes: np.ndarray, matrices: np.ndarray, mask: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the (T, b, p) between-class sums of squares of centred `matrices`, for chunks of (B, n) `codes`."""
        mask = mask.astype(np.float32)
        for chunk in iter_chunks(len(codes), self.n_classes * max(matrices.shape[1:]) * 2):
            # The last class's sum and count follow from those of the others.
            sums = sum_by_class(codes[chunk], self.n_classes - 1, matrices)
            counts = sum_by_class(codes[chunk], self.n_classes - 1, mask)
            last_counts = (mask.sum(0) - counts.sum(1)).clip(1)
            yield np.square(sums.sum(2)) / last_counts + (np.square(sums) / counts.clip(1)).sum(2)


def sum_by_class(codes: np.ndarray, n_classes: int, values: np.ndarray) -> np.ndarray:
    """Return the (..., B, K, p) class sums of (..., n, p) `values` under (B, n) `codes`."""
    membership = (codes[:, None] == np.arange(n_classes)[:, None]).reshape(-1, codes.shape[1]).astype(np.float32)
    sums = membership @ values.astype(np.float32, copy=False)
    return sums.reshape(*values.shape[:-2], len(codes), n_classes, values.shape[-1])


def _to_bins(statistics: np.ndarray) -> np.ndarray:
    return np.minimum(np.sqrt(statistics) * BINS_PER_UNIT, BIN_COUNT - 1).astype(np.intp)
