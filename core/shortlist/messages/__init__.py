"""Exceptions, notes, repairs and the English formatting that they share."""
