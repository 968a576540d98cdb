"""calculator.xlsx: a model as live spreadsheet formulas."""
