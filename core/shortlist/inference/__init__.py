"""The unpenalized refit of the selected variables, and hypothesis tests that stay valid after selection."""
