"""The exported files: their purposes, a function that renders each on demand, and the manifest that describes them."""

import hashlib
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from shortlist.analysis.analysis import FALSE_DISCOVERY_RATES, NOMOGRAM, SCORECARD, Analysis
from shortlist.analysis.scorecard import has_scorecard
from shortlist.export.calculator.page import check_calculator_support, render_calculator
from shortlist.export.deployment import (
    SQL_FILE_NAME,
    WORKBOOK_FILE_NAME,
    check_workbook_support,
    render_sql_file,
    render_workbook_file,
)
from shortlist.export.formats.chart_images import render_png, render_svg
from shortlist.export.formats.chart_renderer import MAX_WORKERS
from shortlist.export.formats.csv_file import render_csv
from shortlist.export.formats.html_report import render_html_report
from shortlist.export.formats.markup_tables import render_latex_tables, render_markdown_tables
from shortlist.export.formats.reproduction_script import render_reproduction_script
from shortlist.export.formats.workbook import render_workbook
from shortlist.export.selected_data import extract_refit_data, extract_selected_data, list_selected_data_columns
from shortlist.messages.errors import InputError
from shortlist.persistence.case_model import read_case_model
from shortlist.persistence.json_envelope import serialize_json
from shortlist.persistence.model_file import read_model, serialize_model
from shortlist.persistence.recipe import serialize_recipe
from shortlist.persistence.result_json import result_to_dict
from shortlist.report.charts.catalog import build_charts
from shortlist.report.check_results import CheckResults, has_resampling_results
from shortlist.report.effect_tables import build_selected_frame
from shortlist.report.scorecard import build_scorecard_frame
from shortlist.utils.progress import ProgressCallback, ignore_progress
lazy from shortlist.export.formats.word_document import render_word_document

# By relative file name, a function that returns the file's content or raises `InputError`.
type FileRenderers = Mapping[str, Callable[[], bytes]]

MANIFEST_NAME = "contents.txt"
# The manifest's first line, by which an earlier export is recognized.
MANIFEST_TITLE = "Exported by Shortlist"
CHART_NAME_PATTERN = re.compile(r"charts/\w+\.(svg|png)")
# Besides a `Purpose`, these values of `extra_files` stand for several files.
ALL_CHARTS = "charts"
ALL_FILES = "all"


class Purpose(StrEnum):
    """What an exported file is for. The Export page shows the files of one purpose at a time."""

    PUBLISH = "publish"
    DEPLOY = "deploy"
    CONTINUE = "continue"


@dataclass(frozen=True)
class ExportSource:
    """The input of every file's renderer. Its attributes are the parameters of `build_file_renderers`."""

    analysis: Analysis
    progress: ProgressCallback
    trust: bool | None

    @property
    def includes_resampling(self) -> bool:
        """Whether a file other than the HTML report and the workbook includes the resampling checks."""
        return has_resampling_results(self.analysis) if self.trust is None else self.trust

    def run_checks(self) -> CheckResults:
        """Run the routine checks, with those that resample if `includes_resampling`."""
        return CheckResults.from_analysis(self.analysis, self.includes_resampling, self.progress)

    def run_report_checks(self) -> CheckResults:
        """Run the routine checks, with those that resample unless `trust` is False."""
        return CheckResults.from_analysis(self.analysis, self.trust is not False, self.progress)


@dataclass(frozen=True)
class ExportFile:
    """One exported file. Unless `is_default`, it is written to a directory only if `extra_files` requests it.

    An analysis for which `is_applicable` is false has no such file, and nothing offers it.
    """

    purpose: Purpose
    description: str
    render: Callable[[ExportSource], bytes]
    is_default: bool = False
    is_applicable: Callable[[Analysis], bool] = lambda analysis: True


def _render_scorecard(source: ExportSource) -> bytes:
    """Return scorecard.csv for `source`, whose analysis has a scorecard."""
    scorecard = source.analysis.run_check(SCORECARD)
    assert scorecard is not None
    return render_csv(build_scorecard_frame(scorecard))


EXPORT_FILES = {
    "report.html": ExportFile(
        Purpose.PUBLISH,
        "The report, to read or to print to PDF",
        lambda source: render_html_report(source.run_report_checks()),
        is_default=True,
    ),
    "tables.docx": ExportFile(
        Purpose.PUBLISH,
        "The summary, publication tables and methods, for Word",
        lambda source: render_word_document(source.run_checks()),
    ),
    "report.xlsx": ExportFile(
        Purpose.PUBLISH,
        "The report's tables, as a workbook",
        lambda source: render_workbook(source.run_report_checks()),
        is_default=True,
    ),
    "coefficients.tex": ExportFile(
        Purpose.PUBLISH,
        "The effects and the refit's coefficients, in LaTeX",
        lambda source: render_latex_tables(source.run_checks()),
    ),
    "coefficients.md": ExportFile(
        Purpose.PUBLISH,
        "The effects and the refit's coefficients, in Markdown",
        lambda source: render_markdown_tables(source.run_checks()),
    ),
    "model.json": ExportFile(
        Purpose.DEPLOY,
        "The fitted model, to score new rows",
        lambda source: serialize_model(source.analysis, source.progress),
        is_default=True,
    ),
    "scorecard.csv": ExportFile(
        Purpose.DEPLOY,
        "The model as points that double the odds",
        _render_scorecard,
        is_applicable=lambda analysis: has_scorecard(analysis.selection),
    ),
    "calculator.html": ExportFile(
        Purpose.DEPLOY,
        "A form that predicts one case, offline in any browser. It holds no rows",
        lambda source: render_calculator(read_case_model(serialize_model(source.analysis, source.progress))),
    ),
    SQL_FILE_NAME: ExportFile(
        Purpose.DEPLOY,
        "The model as one query, for PostgreSQL and a table called new_rows",
        lambda source: render_sql_file(read_model(serialize_model(source.analysis, source.progress))),
    ),
    WORKBOOK_FILE_NAME: ExportFile(
        Purpose.DEPLOY,
        "A workbook whose formulas predict the rows that you enter. It holds no training rows",
        lambda source: render_workbook_file(serialize_model(source.analysis, source.progress)),
    ),
    "recipe.json": ExportFile(
        Purpose.CONTINUE,
        "Every setting, to restore this analysis",
        lambda source: serialize_recipe(source.analysis),
        is_default=True,
    ),
    "reproduce.py": ExportFile(
        Purpose.CONTINUE,
        "A script that repeats the selection",
        lambda source: render_reproduction_script(source.analysis),
        is_default=True,
    ),
    "selected.csv": ExportFile(
        Purpose.CONTINUE,
        "The selected variables, with their effects and tests",
        lambda source: render_csv(build_selected_frame(source.run_checks()).reset_index()),
        is_default=True,
    ),
    "candidates.csv": ExportFile(
        Purpose.CONTINUE,
        "Every candidate, with its p-values and q-values",
        lambda source: render_csv(
            source.analysis.run_check(FALSE_DISCOVERY_RATES, source.progress).table.reset_index()
        ),
    ),
    "selected_data.csv": ExportFile(
        Purpose.CONTINUE,
        "The outcome and the selected columns, winsorized as in the model",
        lambda source: render_csv(extract_selected_data(source.analysis)),
    ),
    "refit_data.csv": ExportFile(
        Purpose.CONTINUE,
        "The refit's rows and terms, to reproduce it in statsmodels or R",
        lambda source: render_csv(extract_refit_data(source.analysis)),
    ),
    "result.json": ExportFile(
        Purpose.CONTINUE,
        "The complete result, for programs",
        lambda source: serialize_json(result_to_dict(source.analysis, source.includes_resampling, source.progress)),
        is_default=True,
    ),
}
FILE_DESCRIPTIONS = {name: file.description for name, file in EXPORT_FILES.items()}


def list_file_names(purpose: Purpose) -> list[str]:
    """Return the names of the `EXPORT_FILES` that serve `purpose`."""
    return [name for name, file in EXPORT_FILES.items() if file.purpose is purpose]


def resolve_file_names(extra_files: str | Iterable[str] = (), chart_names: Iterable[str] = ()) -> list[str]:
    """Return the names of the default files and of those that `extra_files` requests.

    Args:
        extra_files: File names, values of `Purpose`, `ALL_CHARTS` or `ALL_FILES`.
        chart_names: The file names for which `ALL_CHARTS` stands.

    Raises:
        InputError: An item of `extra_files` is none of those.
    """
    names_by_group: dict[str, list[str]] = {purpose: list_file_names(purpose) for purpose in Purpose}
    names_by_group[ALL_CHARTS] = list(chart_names)
    names_by_group[ALL_FILES] = [*EXPORT_FILES, *names_by_group[ALL_CHARTS]]

    names = [name for name, file in EXPORT_FILES.items() if file.is_default]
    for item in [extra_files] if isinstance(extra_files, str) else map(str, extra_files):
        if item in names_by_group:
            names += names_by_group[item]
        elif item in EXPORT_FILES or CHART_NAME_PATTERN.fullmatch(item):
            names.append(item)
        else:
            optional_names = [name for name, file in EXPORT_FILES.items() if not file.is_default]
            choices = ", ".join([*names_by_group, *optional_names])
            raise InputError(
                f"'{item}' in `extra_files` is not an export. Choose from: {choices}; or one chart, such as "
                "charts/forest.png.",
                code="unknown_export",
            )
    return list(dict.fromkeys(names))


def build_file_renderers(
    analysis: Analysis, progress: ProgressCallback = ignore_progress, *, trust: bool | None = None
) -> dict[str, Callable[[], bytes]]:
    """Return a renderer for each applicable one of `EXPORT_FILES`, and each chart whose inputs `analysis` cached.

    Nothing is computed until a renderer is called.

    Args:
        progress: Receives the progress of the checks that a renderer runs.
        trust: Whether the files include the resampling checks. If None, report.html and report.xlsx run those
            checks, and the other files include them only if they are already cached.
    """
    source = ExportSource(analysis, progress, trust)
    renderers: dict[str, Callable[[], bytes]] = {
        name: partial(file.render, source) for name, file in EXPORT_FILES.items() if file.is_applicable(analysis)
    }
    for name, chart in build_charts(analysis).items():
        renderers[f"charts/{name}.svg"] = partial(render_svg, chart)
        renderers[f"charts/{name}.png"] = partial(render_png, chart)
    return renderers


def build_all_file_renderers(
    analysis: Analysis, progress: ProgressCallback = ignore_progress, *, trust: bool = True
) -> FileRenderers:
    """Run the checks on `analysis` and then call `build_file_renderers`, so that every chart is included.

    The checks report to `progress`. Those that resample are run and included only if `trust`.
    """
    CheckResults.from_analysis(analysis, trust, progress).run_check(NOMOGRAM)
    return build_file_renderers(analysis, progress, trust=trust)


def select_requested_renderers(renderers: FileRenderers, extra_files: str | Iterable[str]) -> FileRenderers:
    """Return those of `renderers` that `resolve_file_names` lists for `extra_files`.

    A file that is requested by name but not in `renderers` gets a renderer that raises `InputError`, so it is reported
    as unavailable.
    """

    def raise_unavailable(name: str) -> bytes:
        if name in EXPORT_FILES:
            raise InputError("It does not apply to this model.", code="export_not_applicable")
        raise InputError(
            "This analysis has no such chart. Request 'charts' for those that it has.", code="chart_unavailable"
        )

    items = [extra_files] if isinstance(extra_files, str) else list(extra_files)
    names = resolve_file_names(items, filter(CHART_NAME_PATTERN.fullmatch, renderers))
    return {
        name: renderers.get(name, partial(raise_unavailable, name)) for name in names if name in {*renderers, *items}
    }


def find_unavailable_files(analysis: Analysis) -> dict[str, str]:
    """Return, by file name, the reason for each export of `analysis` that is known to fail without rendering it."""
    checks: dict[str, Callable[[], object]] = {
        "selected_data.csv": partial(list_selected_data_columns, analysis),
        "calculator.html": lambda: check_calculator_support(analysis.selection.model),
        SQL_FILE_NAME: lambda: render_sql_file(analysis.selection.model),
        WORKBOOK_FILE_NAME: lambda: check_workbook_support(analysis.selection.model),
    }

    def collect_reasons() -> dict[str, str]:
        reasons = {}
        for name, check in checks.items():
            try:
                check()
            except InputError as error:
                reasons[name] = str(error)
        return reasons

    return analysis.memoize((find_unavailable_files, analysis.settings.lambda_selection_key), collect_reasons)


@contextmanager
def render_charts_in_background(renderers: FileRenderers) -> Iterator[dict[str, Future[bytes]]]:
    """Call the chart renderers among `renderers` on threads, which mostly wait for a subprocess.

    Yield their futures by file name. Those that have not started when the block ends are cancelled.
    """
    # A PNG is made from its chart's cached SVG, so every SVG goes first.
    names = sorted(filter(CHART_NAME_PATTERN.fullmatch, renderers), key=lambda name: (name.endswith(".png"), name))
    executor = ThreadPoolExecutor(MAX_WORKERS)
    try:
        yield {name: executor.submit(renderers[name]) for name in names}
    finally:
        executor.shutdown(cancel_futures=True)


def render_files(
    renderers: FileRenderers, progress: ProgressCallback = ignore_progress
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Call every one of `renderers`, reporting to `progress`, and add the manifest.

    Returns:
        The content of each file that was rendered, and the error message of each whose renderer raised
        `InputError`. Both are keyed by file name.
    """
    contents = {}
    unavailable = {}
    # The other files are rendered serially, as they may run checks that already use every core.
    with render_charts_in_background(renderers) as chart_futures:
        for index, name in enumerate(sorted(renderers, key=lambda name: name in chart_futures)):
            progress(index / len(renderers), f"Writing {name}")
            try:
                contents[name] = chart_futures[name].result() if name in chart_futures else renderers[name]()
            except InputError as error:
                unavailable[name] = str(error)
    contents[MANIFEST_NAME] = _render_manifest(contents, unavailable)
    return contents, unavailable


def _render_manifest(contents: Mapping[str, bytes], unavailable: Mapping[str, str]) -> bytes:
    """Return contents.txt: a description and a SHA-256 checksum of each of `contents`, and the `unavailable` files."""
    description_lines = [f"{name:<28}{FILE_DESCRIPTIONS.get(name, '')}".rstrip() for name in contents]
    unavailable_lines = [f"Not available: {name}. {reason}" for name, reason in unavailable.items()]
    checksum_lines = [f"{hashlib.sha256(content).hexdigest()}  {name}" for name, content in contents.items()]
    lines = [MANIFEST_TITLE, "", *description_lines, "", *unavailable_lines, "", "SHA-256", *checksum_lines, ""]
    return "\n".join(lines).encode()


def render_zip(renderers: FileRenderers, progress: ProgressCallback = ignore_progress) -> bytes:
    """Return a ZIP archive of the manifest and every file that `renderers` can render, reporting to `progress`."""
    contents, _ = render_files(renderers, progress)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()
