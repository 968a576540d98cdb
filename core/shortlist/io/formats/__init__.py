"""File formats: from bytes to a grid of text cells, or to a DataFrame if the format stores types."""
