"""Type aliases for NumPy arrays, and the one array type that compiled kernels read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]


def to_read_only(values: FloatArray) -> FloatArray:
    """Return `values` as a read-only, C-contiguous float64 array, so that each kernel is compiled for one type."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view
