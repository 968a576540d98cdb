"""Sensitivity of the selection to the data: stability selection, drop-one importance and influential rows."""
