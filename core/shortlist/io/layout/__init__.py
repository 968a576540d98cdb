"""Table layout: the header, the column names, and rows that are not data."""
