"""Assertions shared by the test packages."""

from contextlib import contextmanager

import pytest

from shortlist import InputError


@contextmanager
def raises_input_error(code, *expected_fragments):
    """Assert that the block raises an `InputError` with `code`, whose message contains every `expected_fragments` item.

    A fragment is a column name, value, line number or keyword that the message must name, never a sentence.
    """
    with pytest.raises(InputError) as exception_info:
        yield exception_info
    message = str(exception_info.value)
    assert exception_info.value.code == code, message
    for fragment in expected_fragments:
        assert fragment in message
