"""The table of known words and its loader."""

import pytest

from shortlist.utils.known_words import get_quantity, is_known_word, list_scales, load_known_words


def test_every_entry_has_english_and_chinese():
    table = load_known_words()
    rows = [*table["words"].values(), *table["scales"].values()]
    rows += [row for quantity in table["quantities"].values() for row in quantity]
    assert [row for row in rows if not {"en", "zh"} <= row.keys()] == []


def test_no_entry_matches_empty_text():
    assert [entry for entry in load_known_words()["words"] if is_known_word(entry, "")] == []


def test_translations_of_scale_have_equal_step_counts():
    assert len(list_scales()) == len(load_known_words()["scales"])


@pytest.mark.parametrize(
    ("entry", "matching", "other"),
    [
        ("key_name", ["PatientID", "patient_no", "住院号", "患者ID", "样本编号"], ["lipid", "血压", "型号"]),
        ("follow_up_name", ["futime", "OS_MONTHS", "随访时间", "生存时间（月）"], ["age", "年龄", "手术时间"]),
        ("status_name", ["vital_status", "CNSR", "生存状态", "是否死亡"], ["sex", "性别"]),
        ("event", ["Died", "DECEASED", "死亡", "复发"], ["not dead", "未复发"]),
        ("unknown", ["Don't know", "N/A", "Weiß nicht", "不详"], ["no", "否"]),
    ],
)
def test_entry_matches_whole_normalized_text(entry, matching, other):
    assert [text for text in matching + other if is_known_word(entry, text)] == matching


def test_quantity_has_same_value_in_both_languages():
    assert get_quantity("time_unit", "Hours") == get_quantity("time_unit", "小时") == 3600
    assert get_quantity("magnitude", "K") == get_quantity("magnitude", "千") == 1000
    assert get_quantity("time_unit", "kg") is None
