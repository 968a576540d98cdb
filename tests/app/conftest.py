"""Fixtures that start an app session."""

import pytest
from streamlit.components.v2.component_manager import BidiComponentManager

from app.driver import AppDriver


@pytest.fixture(autouse=True)
def skip_component_discovery(monkeypatch):
    """Keep each `AppTest` from scanning every installed package for Streamlit components. The app uses none."""
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", lambda *args, **kwargs: None)


@pytest.fixture
def app():
    """A new session on the start page."""
    driver = AppDriver()
    yield driver
    driver.workspace.close()


@pytest.fixture
def textbook_app(app):
    """A session with the textbook example loaded."""
    return app.click_button("Textbook case")
