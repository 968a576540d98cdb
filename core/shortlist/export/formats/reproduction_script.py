"""reproduce.py: a script that repeats the selection. Names and values enter it only as Python literals."""

import pprint
from typing import Any

from shortlist.analysis.analysis import Analysis
from shortlist.analysis.global_evidence import get_reported_p_value, is_selection_unproven
from shortlist.examples import EXAMPLES
from shortlist.persistence.recipe import flatten_settings
from shortlist.selection.fitted import FittedSelection
from shortlist.settings import Settings

# Written even at their default values, since a reader will look for them.
_ALWAYS_WRITTEN_KEYWORDS = ("target", "family", "penalty", "rule", "folds", "seed")
_MAX_LINE_LENGTH = 100

_SCRIPT_TEMPLATE = '''"""Repeat a Shortlist analysis, and check that it selects the same variables.

Install Shortlist, then run: python reproduce.py [DATA_FILE]
"""

import sys

import shortlist
{imports}
DATA = sys.argv[1] if len(sys.argv) > 1 else {data}
EXPECTED = {expected}

try:
    result = shortlist.select(
        DATA,
{keywords}
    )
except shortlist.InputError as error:
    sys.exit(f"{{error}}\\nUsage: python reproduce.py [DATA_FILE]")

sys.stdout.reconfigure(errors="backslashreplace")
print(f"Selected at lambda = {{result.lambda_:.6g}}:")
for name in result.selected:
    print(name)
{global_test}
if {mismatch_condition}:
    sys.exit("This list differs from the original one. Is the data file the same?")
print("This is the original list.")
'''


def render_reproduction_script(analysis: Analysis) -> bytes:
    """Return reproduce.py for `analysis`. The script exits with status 1 if it selects other variables."""
    selection = analysis.selection
    table_name = selection.design.table.name
    example_key = next((key for key, example in EXAMPLES.items() if example.label == table_name), None)
    if example_key:
        imports = "from shortlist.examples import EXAMPLES\n"
        data = f"EXAMPLES[{example_key!r}].make()"
    else:
        imports = ""
        data = repr(table_name)

    if selection.curve.penalty.is_sparse:
        expected = _format_literal(selection.selected, len("EXPECTED = "))
        mismatch_condition = "set(result.selected) != set(EXPECTED)"
    else:
        expected = f"{len(selection.selected)}  # all are kept"
        mismatch_condition = "len(result.selected) != EXPECTED"

    return _SCRIPT_TEMPLATE.format(
        imports=imports,
        data=data,
        expected=expected,
        global_test=_format_global_test(selection),
        mismatch_condition=mismatch_condition,
        keywords=_format_keywords(analysis.settings),
    ).encode()


def _format_global_test(selection: FittedSelection) -> str:
    """Return the line of source that prints the global p-value, or "" if it does not bear on `selection`."""
    if get_reported_p_value(selection) is None:
        return ""
    caveat = ", so these are unproven candidates" if is_selection_unproven(selection) else ""
    return f'print(f"Global test: p = {{result.global_p_value:.3g}}{caveat}.")\n'


def _format_keywords(settings: Settings) -> str:
    """Return a line of source for each of `settings` that is in `_ALWAYS_WRITTEN_KEYWORDS` or is not the default."""
    defaults = flatten_settings(Settings(target=""))
    lines = []
    for name, value in flatten_settings(settings).items():
        if name in _ALWAYS_WRITTEN_KEYWORDS or value != defaults[name]:
            prefix = f"        {name}="
            lines.append(f"{prefix}{_format_literal(value, len(prefix))},")
    return "\n".join(lines)


def _format_literal(value: Any, indent: int) -> str:
    """Return `value` as a Python literal that starts at column `indent`, wrapped at `_MAX_LINE_LENGTH`."""
    literal = pprint.pformat(value, width=_MAX_LINE_LENGTH - indent, compact=True)
    return literal.replace("\n", "\n" + " " * indent)
