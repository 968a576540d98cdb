"""Outlier handling: winsorization of extreme values, and down-weighting of outlying rows."""
