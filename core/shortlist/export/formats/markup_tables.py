"""The table of effects and the refit's coefficient table, in Markdown and in LaTeX."""

import math
import re
from dataclasses import replace

from shortlist.analysis.analysis import EVIDENCE
from shortlist.export.formats.table_layout import allocate_column_widths, get_table_title
from shortlist.messages.errors import InputError
from shortlist.report.blocks import FormattedColumn, ReportTable, Section, span_column_groups
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_tables import build_effect_blocks, build_levels_table
from shortlist.report.overview import hide_prose_columns
from shortlist.report.refit_tables import build_refit_table

MAX_TABLE_ROWS = 1000
_MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*_\[\]<>|~&$^@]|:(?=\S)")
# The characters that fit the line of LaTeX's `article` class in \footnotesize, and the padding of a column.
_LATEX_LINE_CHARACTERS = 80
_LATEX_PADDING_CHARACTERS = 2
_MIN_BREAKABLE_CHARACTERS = 12  # a longer cell may break after an underscore or an equals sign
_LATEX_HEADER = r"% Needs \usepackage{array,booktabs,longtable}. Names beyond the Latin alphabet need XeLaTeX."
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # Braces stop these from being read as an argument of \\, or from forming ligatures.
    | {character: f"{{{character}}}" for character in "[]*-`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def render_markdown_tables(checks: CheckResults) -> bytes:
    """Return coefficients.md for the completed `checks`."""
    return "\n".join(map(format_markdown_table, _build_tables(checks))).encode()


def render_latex_tables(checks: CheckResults) -> bytes:
    """Return coefficients.tex for the completed `checks`."""
    return "\n".join([_LATEX_HEADER, *map(format_latex_table, _build_tables(checks))]).encode()


def _build_tables(checks: CheckResults) -> list[ReportTable]:
    """Return the tables of effects, of contrasts and of the refit's coefficients, each up to `MAX_TABLE_ROWS` rows.

    Raises:
        InputError: The post-selection tests in `checks` are unavailable.
    """
    if EVIDENCE in checks.unavailable:
        raise InputError(checks.unavailable[EVIDENCE], code="evidence_unavailable")
    tables = [
        *build_effect_blocks(checks),
        build_levels_table(checks, multi_level_only=True),
        build_refit_table(checks),
    ]
    return [
        replace(hide_prose_columns(table), max_rows=MAX_TABLE_ROWS)
        for table in Section("", tables).blocks
        if isinstance(table, ReportTable)
    ]


def format_markdown_table(table: ReportTable) -> str:
    """Return `table` as a Markdown pipe table between its title and its caption, with numeric columns right-aligned."""
    columns = [
        [_escape_markdown(column.title), "--:" if column.is_numeric else ":--", *map(_escape_markdown, column.cells)]
        for column in table.format_columns()
    ]
    lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
    return "\n".join(
        [f"**{_escape_markdown(get_table_title(table))}**", "", *lines, "", _escape_markdown(table.caption), ""]
    )


def _escape_markdown(text: str) -> str:
    """Collapse the whitespace in `text`, and put a backslash before each Markdown special character."""
    return _MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def format_latex_table(table: ReportTable) -> str:
    """Return `table` as a LaTeX `longtable` of at most the line's width, with `booktabs` rules and a note below."""
    columns = table.format_columns()
    widths = allocate_column_widths(columns, _LATEX_LINE_CHARACTERS, _LATEX_PADDING_CHARACTERS)
    line_characters = max(sum(widths), _LATEX_LINE_CHARACTERS)
    font_size = r"\footnotesize" if line_characters == _LATEX_LINE_CHARACTERS else r"\scriptsize"
    specifiers = [
        _format_latex_specifier(column, width / line_characters) for column, width in zip(columns, widths, strict=True)
    ]
    header = [
        r"\toprule",
        *_format_latex_groups(columns),
        " & ".join(_escape_latex(column.title) for column in columns) + r" \\",
        r"\midrule",
    ]
    rows = zip(*map(_format_latex_cells, columns), strict=True)
    lines = [
        rf"{{{font_size}\setlength{{\tabcolsep}}{{2pt}}",
        rf"\begin{{longtable}}{{{''.join(specifiers)}}}",
        rf"\caption{{{_escape_latex(get_table_title(table))}}} \\",
        *header,
        r"\endfirsthead",
        *header,
        r"\endhead",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{longtable}",
        rf"\noindent {_escape_latex(table.caption)}\par}}",
        "",
    ]
    return "\n".join(lines)


def _format_latex_specifier(column: FormattedColumn, line_fraction: float) -> str:
    """Return a wrapping column specifier for `line_fraction` of the line, right-aligned if `column` is numeric."""
    alignment = r"\raggedleft" if column.is_numeric else r"\raggedright\leftskip3pt"
    # Rounding down keeps the sum of the widths within the line.
    fraction = math.floor(1000 * line_fraction) / 1000
    return rf">{{{alignment}\arraybackslash}}p{{\dimexpr{fraction}\linewidth-2\tabcolsep\relax}}"


def _format_latex_groups(columns: list[FormattedColumn]) -> list[str]:
    """Return the header row with the headings that span `columns`, and the rules below them; nothing if none does."""
    cells = []
    rules = []
    start = 1
    for heading, length in span_column_groups(columns):
        cells.append(rf"\multicolumn{{{length}}}{{c}}{{{_escape_latex(heading)}}}")
        if heading:
            rules.append(rf"\cmidrule(lr){{{start}-{start + length - 1}}}")
        start += length
    return [" & ".join(cells) + r" \\", "".join(rules)] if cells else []


def _format_latex_cells(column: FormattedColumn) -> list[str]:
    """Escape the cells of `column`. Hyphens in numbers become minus signs, and long names get break points."""
    if column.is_numeric:
        return [_escape_latex(cell).replace("{-}", "$-$") for cell in column.cells]
    return [
        re.sub(r"\\_|=", r"\g<0>\\allowbreak{}", _escape_latex(cell))
        if len(cell) > _MIN_BREAKABLE_CHARACTERS
        else _escape_latex(cell)
        for cell in column.cells
    ]


def _escape_latex(text: str) -> str:
    """Collapse the whitespace in `text`, and escape each LaTeX special character."""
    return " ".join(text.split()).translate(_LATEX_ESCAPES)
