"""The search for splines, missing-value indicators, interactions and suppressor variables."""
