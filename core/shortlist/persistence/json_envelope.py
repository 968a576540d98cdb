"""Strict JSON serialization, and the `format` and `version` envelope that all stored files share."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from shortlist.messages.errors import InputError
from shortlist.persistence.migrations import MIGRATIONS, JsonObject, get_current_version

MAX_FILE_BYTES = 200_000_000
_KIND_BY_FORMAT = {"shortlist-recipe": "recipe", "shortlist-model": "model", "shortlist-result": "result"}

# A file's content, or its path.
type JsonSource = bytes | str | PathLike[str]


def to_json_value(value: Any) -> Any:
    """Convert `value` recursively to JSON types. NaN, infinities and unsupported types become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None  # adding 0.0 turns -0.0 into 0.0
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    return value if isinstance(value, str | int) else None


def build_document(kind: str, content: Mapping[str, Any]) -> JsonObject:
    """Return `content` in JSON types, preceded by the `format` and current `version` of the file type `kind`."""
    return {"format": f"shortlist-{kind}", "version": get_current_version(kind)} | to_json_value(content)


def serialize_json(content: Mapping[str, Any]) -> bytes:
    """Encode `content` as indented UTF-8 JSON, with any lone surrogate escaped."""
    text = json.dumps(content, ensure_ascii=False, allow_nan=False, indent=2)
    return f"{text}\n".encode(errors="backslashreplace")


@contextmanager
def open_document(source: JsonSource, kind: str) -> Iterator[JsonObject]:
    """Yield the content of `source`, a "recipe" or "model" file according to `kind`, migrated to the current version.

    Parse the content inside the `with` block: the errors that a missing or malformed field raises there are
    converted to an `InputError` with the code `corrupt_document`.

    Raises:
        InputError: The file is unreadable, corrupt, of another kind or of a newer version.
    """
    suggested_fix = f"Use the {kind}.json that Shortlist exported."
    data = _read_bytes(source)
    try:
        content = json.loads(data)
    except ValueError, RecursionError:
        raise InputError(
            f"This is not a {kind} file, or it is truncated or corrupt. {suggested_fix}", code="invalid_json"
        ) from None

    actual_kind = _KIND_BY_FORMAT.get(str(content.get("format"))) if isinstance(content, dict) else None
    if actual_kind != kind:
        description = f"a {actual_kind} file, not a {kind} file" if actual_kind else f"not a Shortlist {kind} file"
        raise InputError(f"This is {description}. {suggested_fix}", code="wrong_document_kind")

    version = content.get("version")
    if type(version) is int and version > get_current_version(kind):
        raise InputError(
            f"This {kind} file has version {version}, from a newer Shortlist. Upgrade Shortlist to open it.",
            code="unsupported_document_version",
        )

    try:
        if type(version) is not int or version < 1:
            raise KeyError("version")
        for migrate_content in MIGRATIONS[kind][version - 1 :]:
            content = migrate_content(content)
        yield content
    except KeyError as error:
        raise InputError(
            f"The {kind} file is corrupt: {error} is missing or unknown. {suggested_fix}", code="corrupt_document"
        ) from None
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        detail = f": {str(error).rstrip('.')}" if isinstance(error, InputError) else ""
        raise InputError(f"The {kind} file is corrupt{detail}. {suggested_fix}", code="corrupt_document") from None


def _read_bytes(source: JsonSource) -> bytes:
    """Return the content of `source`, raising `InputError` if it is unreadable or exceeds `MAX_FILE_BYTES`."""
    if not isinstance(source, bytes | str | PathLike):
        raise InputError(
            f"Pass a file's path or its bytes, not a {type(source).__name__}.", code="unsupported_source_type"
        )
    if not isinstance(source, bytes):
        try:
            with Path(source).expanduser().open("rb") as file:
                source = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(
                f"The file {source!s} cannot be opened ({error.strerror}). Check its path.", code="file_not_readable"
            ) from None
    if len(source) > MAX_FILE_BYTES:
        raise InputError(
            f"The file is over {MAX_FILE_BYTES // 10**6} MB, so it is not a recipe or a model file.",
            code="file_too_large",
        )
    return source
