"""The pipeline's transformers, which turn raw predictors into a standardized matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from shortlist.design.encoding import Encoding
from shortlist.export.pipeline.penalized_models import validate_sample_weight
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.model.model import Model
from shortlist.utils.arrays import FloatArray


@dataclass(eq=False, repr=False)
class TermEncoder(TransformerMixin, BaseEstimator):
    """Encodes raw predictors in fixed terms, and imputes missing values with the means of the training rows.

    Attributes:
        encoding: The terms, with their knots, limits and levels.
        model: Reads and validates the raw rows. If it has an exposure, the last output column is its logarithm.
        missing_in: The missing-value codes of each column.
        sparse_output: Whether `transform` returns a sparse matrix.
    """

    encoding: Encoding
    model: Model
    missing_in: Mapping[str, tuple[float, ...]] | None = None
    sparse_output: bool = False

    def fit(self, X: Any, y: Any = None, sample_weight: FloatArray | None = None) -> Self:
        """Compute the mean of each dense column of `X`, weighted by `sample_weight`. `y` is ignored."""
        matrix = self.encoding.encode(self._read_frame(X))
        weights = validate_sample_weight(sample_weight, matrix.row_count)
        means, _ = matrix.compute_standardization(weights[None] / weights.sum())
        self.means_ = means[0, : len(matrix.dense)]
        return self

    def transform(self, X: Any) -> Any:
        """Return the encoded columns of `X`, in the order of `get_feature_names_out`."""
        check_is_fitted(self)
        frame = self._read_frame(X)
        matrix = self.encoding.encode(frame)
        imputed = np.where(np.isnan(matrix.dense.T), self.means_, matrix.dense.T)
        offset_columns = [self.model.compute_offset(frame)[:, None]] if self.model.exposure else []
        if self.sparse_output:
            return sparse.hstack([sparse.csc_array(imputed), matrix.sparse, *offset_columns], format="csr")
        return np.hstack([imputed, matrix.sparse.toarray(), *offset_columns])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the encoded columns. `input_features` is ignored."""
        offset_names = [f"log({self.model.exposure})"] if self.model.exposure else []
        return np.array([*self.encoding.column_names, *offset_names], dtype=object)

    def _read_frame(self, X: Any) -> pd.DataFrame:
        """Read the source columns of `X` with their training types, and mask the `missing_in` codes."""
        table = self.model.read_rows(X, extra_columns=self.encoding.column_types)
        return mask_missing_codes(table.frame, self.missing_in or {})


@dataclass(eq=False, repr=False)
class OffsetScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Applies a `StandardScaler` to every column but the last, which is an offset."""

    with_mean: bool = True

    def fit(self, X: Any, y: Any = None, sample_weight: FloatArray | None = None) -> Self:
        """Fit the scaler to all but the last column of `X`, weighted by `sample_weight`. `y` is ignored."""
        X = validate_data(self, X, accept_sparse="csr")
        self.scaler_ = StandardScaler(with_mean=self.with_mean).fit(X[:, :-1], sample_weight=sample_weight)
        return self

    def transform(self, X: Any) -> Any:
        """Return `X` standardized, with its last column unchanged."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        parts = [self.scaler_.transform(X[:, :-1]), X[:, -1:]]
        return sparse.hstack(parts, format="csr") if sparse.issparse(X) else np.hstack(parts)
