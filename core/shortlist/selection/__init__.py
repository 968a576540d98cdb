"""The selection procedure: term search, outlier handling, cross-validation and the choice of λ."""
