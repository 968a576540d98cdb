"""`Result.pipeline`: a fitted selection as a scikit-learn `Pipeline`, with its terms and λ frozen."""
