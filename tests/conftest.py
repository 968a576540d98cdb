"""Apply the markers that follow from a test's fixtures or directory, and keep the suite fast."""

import gc

import pytest

# Nearly every test here starts an app, a cluster or an installer, or renders a whole export.
SLOW_DIRECTORIES = {"app", "browser", "export", "install", "partitioned"}
# These test how results are shown, and not their statistical properties.
PRESENTATION_DIRECTORIES = {"app", "docs"}


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker(pytest.mark.browser)
    if item.path.parent.name in SLOW_DIRECTORIES:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def reduce_resampling(request, monkeypatch):
    """Use few outer folds and subsamples in `PRESENTATION_DIRECTORIES`, where they would take most of the time."""
    if request.path.parent.name in PRESENTATION_DIRECTORIES:
        monkeypatch.setattr("shortlist.sensitivity.resampling.MAX_VALIDATION_FOLDS", 3)
        monkeypatch.setattr("shortlist.sensitivity.stability.DEFAULT_SUBSAMPLE_PAIRS", 10)


@pytest.fixture(autouse=True, scope="module")
def freeze_surviving_objects():
    """Exempt the libraries and the collected tests from later collections, which the app runs after each change."""
    gc.collect()
    gc.freeze()
