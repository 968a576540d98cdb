"""The Learn page: navigation by query parameter, and each lesson's controls."""

import json
from pathlib import Path

import altair as alt
import pytest
from streamlit.testing.v1 import AppTest

PAGE_PATH = str(Path(__file__).parents[2] / "pages" / "learn.py")
LESSON_TITLES = {
    "penalties": "Three kinds of regularization",
    "geometry": "Why the Lasso gives exact zeros",
    "bias-variance": "The bias-variance trade-off",
    "sparsity": "Sparse and dense signals need different penalties",
    "curves": "A linear term misses a U-shaped effect",
    "standardization": "Selection should not depend on units",
    "priors": "A penalty is a Bayesian prior",
    "p-values": "Pure noise can look significant",
}


def open_lesson(topic):
    """Run the Learn page with the query parameter `topic`."""
    page = AppTest.from_file(PAGE_PATH, default_timeout=120)
    page.query_params["topic"] = topic
    return page.run()


def serialize_charts(page):
    """Return the serialized protobuf message of each chart on `page`."""
    return [chart.proto.SerializeToString() for chart in page.get("vega_lite_chart")]


@pytest.mark.parametrize(
    "topic", [pytest.param(topic, marks=pytest.mark.slow) if topic == "sparsity" else topic for topic in LESSON_TITLES]
)
def test_query_parameter_opens_lesson_and_controls_update_charts(topic):
    page = open_lesson(topic)
    assert page.subheader[0].value == LESSON_TITLES[topic]
    initial_charts = serialize_charts(page)

    for slider in page.slider:
        slider.set_value(type(slider.value)(slider.min))
    for slider in page.select_slider:
        slider.set_value(20 if topic == "curves" else 10)
    for radio in page.radio:
        radio.set_value(radio.options[1] if topic == "curves" else radio.options[1].lower())
    updated_charts = serialize_charts(page.run())

    assert not page.exception
    assert len(updated_charts) >= 2
    assert updated_charts != initial_charts
    for chart in page.get("vega_lite_chart"):
        alt.LayerChart.validate(json.loads(chart.proto.spec))


@pytest.mark.slow
def test_unknown_topic_opens_default_lesson_and_selecting_topic_updates_url():
    page = open_lesson("nonsense")
    assert page.subheader[0].value == LESSON_TITLES["penalties"]
    for topic in ("priors", "standardization"):
        page.button_group[0].set_value(topic).run()
        assert page.subheader[0].value == LESSON_TITLES[topic]
        assert page.query_params["topic"] in (topic, [topic])


@pytest.mark.slow
def test_sparsity_lesson_names_the_chosen_penalty():
    page = open_lesson("sparsity")
    for effect_count, label in ((1, "Relaxed Lasso"), (100, "Preconditioned Lasso")):
        page.select_slider[0].set_value(effect_count).run()
        assert any(f"chose the **{label}** in 5." in element.value for element in page.markdown)
