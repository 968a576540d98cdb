"""The app end to end, in Chromium."""

import io
import zipfile

import numpy as np
import pandas as pd
import psutil

import shortlist
from app.driver import to_csv_bytes
from shortlist import examples

MARKUP_NAMES = ["<b>x</b>", "=1+1", "a.b[0]", "50%_x", 'it\'s "价格"', "![a](b.png)", "*s* :smile: $a$ | www.a.test"]


def test_workflow_from_upload_to_download_with_lambda_chosen_by_click(open_client, server):
    frame = examples.textbook()
    expected = shortlist.select(frame, "y")
    rule_headline = f"λ = {expected.lambda_:.4g} keeps {len(expected.selected)} of 50"
    client = open_client()
    client.upload_file("study.csv", to_csv_bytes(frame))
    client.click_button("Next: Penalty")
    client.wait_for_text("Recommended: Automatic")
    client.click_button("Next: Tuning")
    client.wait_for_text(rule_headline)

    def click_and_read_lambda():
        client.click_curve(0.85)
        client.page.get_by_text(rule_headline).wait_for(state="detached")
        return float(client.text.split("Lasso at λ = ")[1].split()[0])

    clicked_lambda = click_and_read_lambda()
    assert clicked_lambda > expected.lambda_
    client.click_button("Guarded 1-SE rule", "radio")
    client.wait_for_text(rule_headline)
    assert click_and_read_lambda() == clicked_lambda  # a second click on the same point also registers

    for step, expected_text in (
        ("Survivors", "confirmed"),
        ("Refit", "Forest plot"),
        ("Export", "What do you want to do?"),
    ):
        client.click_button(f"Next: {step}")
        client.wait_for_text(expected_text)
    client.page.frame_locator("iframe").get_by_text("What predicts y?").wait_for()
    archive = zipfile.ZipFile(io.BytesIO(client.download_file("ZIP")))
    assert {"report.html", "tables.docx"} <= set(archive.namelist())
    client.click_button("Continue later", "radio")
    selected_csv = pd.read_csv(io.BytesIO(client.download_file("selected.csv")))
    assert sorted(selected_csv["variable"]) == expected.at(clicked_lambda).selected
    server_url, _ = server
    assert [url for url in client.requests if not url.startswith((server_url, "blob:", "data:"))] == []


def test_server_listens_on_loopback_only(server):
    _, process = server
    connections = psutil.Process(process.pid).net_connections()
    addresses = {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN}
    assert addresses == {"127.0.0.1"}


def test_session_survives_reload_and_is_not_shared_by_url(open_client):
    client = open_client()
    client.click_button("Diabetes")
    client.select_option("Set aside", "bmi")
    client.open_page("Tuning")
    client.wait_for_text("of 9 variables")
    client.page.reload()
    client.wait_for_text("of 9 variables")
    assert "shortlist" not in client.page.evaluate("document.cookie")

    url = client.page.url
    client.page.close()
    other_client = open_client()
    other_client.page.goto(url)
    other_client.wait_for_text("First upload a table")


def test_markup_in_column_names_renders_literally_on_every_page(open_client):
    values = np.random.default_rng(0).normal(size=(120, len(MARKUP_NAMES) + 1))
    frame = pd.DataFrame(values, columns=[*MARKUP_NAMES, "y"])
    client = open_client()
    client.upload_file("<i>table.csv", to_csv_bytes(frame.assign(y=frame.sum(axis=1))))
    for step in ("Tuning", "Survivors", "Refit"):
        client.open_page(step)
        main = client.page.get_by_test_id("stMain")
        client.wait_for_text("<i>table.csv")
        main.get_by_test_id("stVegaLiteChart").get_by_text("<b>x</b>").first.wait_for()
        text = " ".join(main.get_by_test_id("stMarkdown").all_inner_texts()).replace("\u2060", "")
        assert [name for name in MARKUP_NAMES if name not in text] == [], step
        assert main.locator("img, .katex, a[href*='a.test']").count() == 0


def test_concurrent_sessions_get_their_own_results(open_client):
    # The tables share a file name and a shape, so only the session distinguishes them.
    frames = [examples.textbook(80, 12, seed) for seed in range(3)]
    clients = [open_client() for _ in frames]
    for client, frame in zip(clients, frames, strict=True):
        client.upload_file("table.csv", to_csv_bytes(frame))
    for client in clients:
        client.page.get_by_test_id("stTopNavLink").filter(has_text="Survivors").first.click()
    for client, frame in zip(clients, frames, strict=True):
        expected = shortlist.select(frame, "y")
        client.wait_for_text(f"λ = {expected.lambda_:.4g} keeps {len(expected.selected)} of 12")
        client.wait_for_text(f"R² is {expected.performance['r2']:.2f} ±")


def test_geometry_charts_fit_narrow_viewport(open_client):
    client = open_client("/learn?topic=geometry")
    client.page.set_viewport_size({"width": 900, "height": 768})
    charts_fit_script = """() => {
        const charts = [...document.querySelectorAll('[data-testid=stVegaLiteChart] .marks')];
        const getRight = element => element.getBoundingClientRect().right;
        const fitsColumn = chart => getRight(chart) <= getRight(chart.closest('.stColumn')) + 1;
        return charts.length == 2 && charts.every(fitsColumn);
    }"""
    client.page.wait_for_function(charts_fit_script)
