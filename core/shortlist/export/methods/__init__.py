"""The sentences of the methods paragraph, with one module per stage of the analysis."""
