"""The button that turns winsorization off and back on."""

import numpy as np
import pandas as pd


def test_winsorization_can_be_toggled_beside_its_note(app):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((300, 3)), columns=list("abc"))
    frame["y"] = 2 * frame.a + frame.b + rng.standard_normal(300)
    frame.loc[7, "a"] = 15
    app.upload_table(frame).change_settings(repeats=1, folds=5)
    assert "Extreme values were winsorized" in app.open_page("survivors").text
    assert "Extreme values were winsorized" not in app.click_button("Turn off winsorization").text
    assert "Extreme values were winsorized" in app.click_button("Turn on winsorization").text
