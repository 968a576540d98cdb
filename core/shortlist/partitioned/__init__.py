"""Out-of-core and distributed fitting: every statistic is a sum over partitions, which Dask computes."""

import os
import sys
from typing import Any


def is_dask_frame(data: Any) -> bool:
    """Return whether `data` is a Dask DataFrame, without importing Dask."""
    dask_dataframe = sys.modules.get("dask.dataframe")
    return isinstance(data, getattr(dask_dataframe, "DataFrame", ()))


def is_partitioned(data: Any) -> bool:
    """Return whether `data` is a directory path or a Dask DataFrame, and so must be read in partitions."""
    is_directory = isinstance(data, str | os.PathLike) and os.path.isdir(os.path.expanduser(data))
    return is_directory or is_dask_frame(data)
