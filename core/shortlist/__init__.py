"""From a raw table to a short list of predictors you can defend."""

# The imports are lazy so that `shortlist --help` loads no numerical library.
from shortlist.messages.errors import Cancelled, InputError
lazy from shortlist.api import Result, replay, select, write_exports
lazy from shortlist.estimators import ShortlistCV
lazy from shortlist.io.loading import read_table
lazy from shortlist.persistence.model_file import read_model
lazy from shortlist.persistence.recipe import read_recipe
lazy from shortlist.settings import Settings

__all__ = [
    "Cancelled",
    "InputError",
    "Result",
    "Settings",
    "ShortlistCV",
    "read_model",
    "read_recipe",
    "read_table",
    "replay",
    "select",
    "write_exports",
]
