"""Type inference: parsing text cells as numbers, dates and categories."""
