"""Array functions that differ between the backends."""

import numpy as np

from omicsint._runtime.backend import iter_column_chunks, to_numpy


def test_every_finite_float16_is_widened_exactly(backend):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)].reshape(62, -1)[:, ::2]
    ((_, entries),) = iter_column_chunks(backend.asarray(values))
    assert to_numpy(entries).tobytes() == values.astype(np.float32).tobytes()
