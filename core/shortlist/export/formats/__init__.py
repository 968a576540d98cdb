"""One renderer for each export format. Each returns bytes, and escapes column names and values for its format."""
