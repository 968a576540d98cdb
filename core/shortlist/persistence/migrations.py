"""Migrations that upgrade a file saved by an earlier release to the current format, one version at a time."""

from collections.abc import Callable
from typing import Any

type JsonObject = dict[str, Any]


def _migrate_model_v1(content: JsonObject) -> JsonObject:
    """Upgrade the parsed `content` of model.json from version 1 to 2.

    Version 2 replaces `encoding` by a list of `terms`. The fields that version 1 did not store (units, standard
    deviations, prediction intervals, performance and the training row sketch) become None, and all repairs are
    disabled, since version 1 made none.
    """
    encoding = content["encoding"]
    terms = [
        {"kind": "number", "names": encoding["numbers"], "dates": encoding["dates"], "limits": {}},
        {"kind": "sparse", "names": encoding["sparse"]},
        *({"kind": "category", "others": None} | term for term in encoding["categories"]),
        *({"kind": "word", "pairs": False} | term for term in encoding["words"]),
    ]
    return content | {
        "terms": terms,
        "form": content["form"] | {"undo": ["all"]},
        "roles": {},
        "penalized": content["penalized"] | {"intervals": None},
        "refit": content["refit"] | {"intervals": None},
        "units": None,
        "sds": None,
        "performance": None,
        "training": None,
    }


def _migrate_model_v2(content: JsonObject) -> JsonObject:
    """Upgrade the parsed `content` of model.json from version 2 to 3, which adds column transforms.

    Version 2 read a workbook's elapsed times as days and labelled 9:06 as minutes, as disabling `time_units` does.
    """
    read_options = content["form"] | {"undo": [*content["form"]["undo"], "time_units"]}
    return content | {"form": read_options, "transforms": []}


def _migrate_recipe_v1(content: JsonObject) -> JsonObject:
    """Upgrade the parsed `content` of recipe.json from version 1 to 2.

    Repairs and the term search are on by default in version 2. Both are disabled, so that the recipe still
    reproduces its selection.
    """
    read_options = content["settings"].get("reading", {}) | {"undo": ["all"]}
    settings = content["settings"] | {"reading": read_options, "shapes": False}
    return content | {"repairs": [], "settings": settings}


def _migrate_recipe_v2(content: JsonObject) -> JsonObject:
    """Upgrade the parsed `content` of recipe.json from version 2 to 3.

    The repairs that are new in version 3 are disabled where they could apply, and raw counts stay raw, so that the
    recipe keeps its rows and columns. An event or order that version 2 guessed is still guessed, with a warning.
    """
    read_options = content["settings"].get("reading", {})
    undo = list(read_options.get("undo", ()))
    if "all" not in undo:
        undo += ["one_hot", "date_parts", "code_indicators", "level_order", "time_units"]
        if read_options.get("join") is not None:
            undo += ["unmatched_rows", "annotation"]
        elif read_options.get("transpose"):
            undo.append("annotation")
    settings = content["settings"]
    if settings.get("duration") is not None or (settings.get("family") == "ordinal" and not settings.get("order")):
        undo.append("outcome_questions")
    if settings.get("keep"):  # version 2 had no fixed effects
        undo.append("within_units")
    if settings.get("duration") is not None:  # version 2 censored every status level but the event
        content = content | {"settings": settings | {"competing": []}}
    return content | {"settings": content["settings"] | {"reading": read_options | {"undo": undo}, "normalize": []}}


# By kind of file. The function at index i upgrades version i + 1 to version i + 2.
MIGRATIONS: dict[str, tuple[Callable[[JsonObject], JsonObject], ...]] = {
    "model": (_migrate_model_v1, _migrate_model_v2),
    "recipe": (_migrate_recipe_v1, _migrate_recipe_v2),
    "result": (),
}


def get_current_version(kind: str) -> int:
    """Return the version that this release writes for the file type `kind`."""
    return len(MIGRATIONS[kind]) + 1
