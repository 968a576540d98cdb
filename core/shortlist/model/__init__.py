"""The fitted model as serializable data: scoring new rows, validating them, and prediction intervals."""
