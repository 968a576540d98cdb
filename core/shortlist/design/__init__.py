"""The design: a table's usable rows and candidate columns, encoded as a response and a model matrix."""
