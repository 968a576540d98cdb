"""Joining a second table: key detection, row matching and replay."""

import io
import json
import pickle
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import shortlist
from assertions import raises_input_error
from shortlist import read_table
from shortlist.cli import main
from shortlist.cli.arguments import format_flags, parse_arguments
from shortlist.io.input_adapters import append_outcome, open_table
from shortlist.io.loading import load_table
from shortlist.io.options import ReadOptions
from shortlist.messages.notes import FixableInputError
from shortlist.persistence.model_file import serialize_model
from shortlist.persistence.recipe import read_recipe, serialize_recipe
from simulate import TEXTBOOK_SETTINGS

RNG = np.random.default_rng(0)
GENES = pd.DataFrame(RNG.normal(size=(40, 8)).round(3), index=[f"TCGA-{i:02}" for i in range(40)]).add_prefix("g")
OUTCOMES = pd.DataFrame({"patient": GENES.index, "sex": ["f", "m"] * 20, "y": 2 * GENES["g3"].to_numpy()})
OUTCOMES = OUTCOMES.assign(y=OUTCOMES["y"] + RNG.normal(size=40) / 2).sample(frac=1, random_state=0)


def to_csv_bytes(frame):
    return frame.to_csv().encode()


def get_offered_changes(code, first_table, **options):
    """Return the change of each fix of the error `code`, which reading `first_table` with `options` must raise."""
    with raises_input_error(code) as exception_info:
        read_table(first_table, **options)
    return [fix.change for fix in exception_info.value.suggested_fixes]


def format_notes(frame):
    """Return the notes that `read_table` stored in `frame.attrs` as one string."""
    return " ".join(frame.attrs["shortlist"]["notes"])


@pytest.mark.parametrize(
    "genes",
    [
        GENES,
        GENES.reset_index(names="sample"),
        to_csv_bytes(GENES),
        to_csv_bytes(GENES.T),
        to_csv_bytes(GENES.rename(lambda name: name.replace("-", "."))),
    ],
    ids=["index", "column", "row_names", "transposed", "r_syntactic_names"],
)
def test_key_is_detected_and_result_equals_left_join(genes):
    joined = read_table(OUTCOMES, join=genes)
    assert joined[GENES.columns].to_numpy() == pytest.approx(GENES.loc[OUTCOMES["patient"]].to_numpy())
    assert "40 of 40 rows matched" in format_notes(joined)


def test_unmatched_rows_are_dropped_and_named_for_both_tables():
    joined = read_table(GENES[3:].reset_index(names="id"), join=OUTCOMES[OUTCOMES.index < 35], join_on="id=patient")
    assert joined["id"].tolist() == GENES.index[3:35].tolist()
    assert joined["y"].tolist() == OUTCOMES.sort_index()["y"][3:35].tolist()
    named_keys = re.findall(r"TCGA-\d+", format_notes(joined))
    assert sorted(named_keys) == [*GENES.index[:3], *GENES.index[35:]]


def test_undo_keeps_the_unmatched_rows_with_missing_values():
    joined = read_table(OUTCOMES, join=GENES[:35], undo="unmatched_rows")
    assert len(joined) == 40
    assert joined["g0"].count() == 35
    assert "'TCGA-39'" in format_notes(joined)


def test_outcome_values_follow_their_rows_when_unmatched_rows_are_dropped():
    predictors = OUTCOMES.drop(columns="y")
    table = open_table(predictors, ReadOptions(join="genes"), join_source=GENES[:35])
    table, _ = append_outcome(table, OUTCOMES["y"], predictors)
    assert table.frame["y"].tolist() == OUTCOMES["y"][OUTCOMES.index < 35].tolist()


@pytest.mark.parametrize("counter_name", ["", "X", "Unnamed: 0", "行号"])
@pytest.mark.parametrize("key_name", ["patient", "sample"])
def test_saved_row_numbers_do_not_outrank_an_identifier(counter_name, key_name):
    frames = (OUTCOMES, GENES[:37].reset_index(names=key_name))
    first, second = (to_csv_bytes(frame.reset_index(drop=True).rename_axis(counter_name)) for frame in frames)
    joined = read_table(first, join=second)
    assert joined["g3"].tolist() == GENES["g3"][joined["patient"]].tolist()
    assert len(joined) == 37


def test_row_numbers_alone_are_offered_and_never_assumed():
    first = to_csv_bytes(OUTCOMES[["y"]])
    second = to_csv_bytes(GENES.reset_index(drop=True))
    (change,) = get_offered_changes("join_key_not_found", first, join=second)
    assert read_table(first, join=second, **change)["g3"].tolist() == GENES["g3"].iloc[OUTCOMES.index].tolist()


def test_sequential_id_is_a_key_unless_another_identifier_contradicts_it():
    outcomes = OUTCOMES.assign(id=range(1, 41))
    genes = GENES.reset_index(names="sample").assign(id=range(1, 41))
    assert read_table(outcomes, join=genes.drop(columns="sample"))["g3"].tolist() == GENES["g3"].tolist()
    changes = get_offered_changes("join_key_ambiguous", outcomes, join=genes)
    assert changes == [{"join_on": "id"}, {"join_on": "patient=sample"}]


def test_identifiers_that_match_different_rows_are_a_question():
    outcomes = OUTCOMES.assign(donor=GENES.index)
    changes = get_offered_changes("join_key_ambiguous", outcomes, join=GENES.rename_axis("sample"))
    assert changes == [{"join_on": "patient=sample"}, {"join_on": "donor=sample"}]


def test_keys_that_differ_only_in_case_do_not_stop_the_others_from_matching():
    first = pd.DataFrame({"id": ["Ab", "aB", "C1", "D1"], "y": [1.5, 2.5, 3.5, 4.5]})
    second = pd.DataFrame({"id": ["d1", "C1", "aB"], "x": [4.5, 3.5, 2.5]})
    joined = read_table(first, join=second, column_types={"id": "text"})
    assert joined["x"].tolist() == joined["y"].tolist() == [2.5, 3.5, 4.5]


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    ("suffix_template", "expected_suffix"),
    [("-01A", "-01A"), ("-01A-{index}R", "-01A"), (".bam", ".bam"), ("T", "T"), ("_S{index}_L001", "_S")],
)
def test_identifier_suffix_is_offered_by_name(suffix_template, expected_suffix, is_transposed):
    genes = GENES.set_axis([name + suffix_template.format(index=index) for index, name in enumerate(GENES.index)])
    second = to_csv_bytes(genes.T if is_transposed else genes)
    (change,) = get_offered_changes("join_key_has_suffix", OUTCOMES, join=second)
    assert change["join_suffix"] == expected_suffix
    expected = GENES["g3"][OUTCOMES["patient"]].tolist()
    assert read_table(OUTCOMES, join=second, **change)["g3"].tolist() == expected
    assert read_table(OUTCOMES, join=second, join_suffix=expected_suffix)["g3"].tolist() == expected


def test_suffix_chooses_between_two_samples_of_one_patient():
    samples = pd.concat([GENES.add_suffix("-01A", axis=0), -GENES[:10].add_suffix("-11A", axis=0)])
    tumour_change, normal_change = get_offered_changes("join_key_has_suffix", OUTCOMES, join=samples)
    assert read_table(OUTCOMES, join=samples, **tumour_change)["g3"].sum() == pytest.approx(GENES["g3"].sum())
    assert read_table(OUTCOMES, join=samples, **normal_change)["g3"].sum() == pytest.approx(-GENES["g3"][:10].sum())
    assert len(read_table(samples, join=OUTCOMES, join_suffix="-")) == 50


def test_first_table_is_offered_for_transposition_if_its_header_holds_the_identifiers():
    first = to_csv_bytes(GENES.T)
    (change,) = get_offered_changes("join_identifiers_in_header", first, join=OUTCOMES)
    assert read_table(first, join=OUTCOMES, **change)["y"].tolist() == OUTCOMES.sort_index()["y"].tolist()


def test_feature_counts_file_joins_without_its_annotation_columns():
    rng = np.random.default_rng(1)
    counts = pd.DataFrame(rng.poisson(100, (20, 40)), columns=GENES.index + ".bam").add_prefix("g", axis=0)
    starts = rng.integers(10**5, 10**7, 20)
    lengths = rng.integers(1000, 5000, 20)
    annotations = {
        "Chr": "chr1",
        "Start": starts,
        "End": starts + lengths,
        "Strand": ["+", "-"] * 10,
        "Length": lengths,
    }
    table = pd.concat([pd.DataFrame(annotations, counts.index), counts], axis=1).rename_axis("Geneid")
    content = b"# Program:featureCounts v2.0.1\n" + table.to_csv(sep="\t").encode()
    joined = read_table(OUTCOMES, join=content, join_suffix=".bam")
    assert joined[counts.index].to_numpy().tolist() == counts.T.loc[OUTCOMES["patient"] + ".bam"].to_numpy().tolist()


def test_date_order_fix_applies_to_the_table_at_fault():
    dated = pd.DataFrame({"patient": GENES.index, "visit": ["01/02/2024", "03/04/2024"] * 20})
    for first, second, table_label in ((OUTCOMES, dated, "second table"), (dated, OUTCOMES, "first table")):
        with pytest.raises(FixableInputError, match=table_label) as exception_info:
            read_table(first, join=second)
        months = [
            read_table(first, join=second, **fix.change).set_index("patient")["visit"]["TCGA-00"].month
            for fix in exception_info.value.suggested_fixes[:2]
        ]
        assert sorted(months) == [1, 2]


def test_join_options_choose_the_second_sheet_and_survive_the_command_line():
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook, engine="xlsxwriter") as writer:
        GENES.to_excel(writer, sheet_name="raw")
        (2 * GENES).to_excel(writer, sheet_name="scaled")
    change = {"join_suffix": "-01A", "join_options": {"sheet": "scaled", "transpose": False}}
    _, keywords = parse_arguments(["select", "first.csv", *shlex.split(format_flags(change))])
    assert {name: keywords[name] for name in change} == change
    joined = read_table(OUTCOMES, join=workbook.getvalue(), **change)
    assert joined["g3"].tolist() == (2 * GENES["g3"][OUTCOMES["patient"]]).tolist()
    with raises_input_error("invalid_join_options", "'shet'"):
        ReadOptions(join_options={"shet": 2})


def test_version_2_recipe_keeps_the_unmatched_rows():
    content = {
        "format": "shortlist-recipe",
        "version": 2,
        "settings": {"target": "y", "reading": {"join": "genes.csv", "undo": []}},
        "repairs": [],
        "found": {"selected": []},
        "versions": {},
        "data": {"name": "outcomes.csv", "fingerprint": None},
    }
    options = read_recipe(json.dumps(content).encode()).settings.reading
    assert len(load_table(OUTCOMES, options, join_source=GENES[:35]).frame) == 40


def test_many_to_one_join_is_allowed_and_one_to_many_is_rejected():
    visits = pd.DataFrame({"id": [1, 1, 2, 3], "y": [5, 6, 7, 8]})
    people = pd.DataFrame({"id": ["003", "001", "002", "002"], "y": [0, 0, 0, 0], "age": [30, 10, 20, 20]})
    joined = read_table(visits, join=people)
    assert list(joined) == ["id", "y", "y (second table)", "age"]
    assert joined["age"].tolist() == [10, 10, 20, 30]
    with raises_input_error("join_duplicate_keys", "'1'", "2 rows"):
        read_table(people, join=visits)


def test_overlapping_integers_with_different_names_are_not_a_key():
    with raises_input_error("join_key_not_found"):
        read_table(pd.DataFrame({"age": range(20, 60)}), join=pd.DataFrame({"height": range(30, 70), "y": 1.5}))


def test_error_in_second_table_keeps_code_and_fixes_when_pickled():
    with raises_input_error("invalid_number", "'second table'", "'oops'") as exception_info:
        read_table(OUTCOMES, join=b"patient,dose\nTCGA-00,1.5\nTCGA-01,oops\nTCGA-02,2.5\n")
    error = exception_info.value
    restored_error = pickle.loads(pickle.dumps(error))
    assert error.suggested_fixes
    assert restored_error.suggested_fixes == error.suggested_fixes
    assert restored_error.code == error.code
    assert str(restored_error) == str(error)


@pytest.mark.slow
def test_joined_analysis_can_be_replayed_and_used_for_prediction(tmp_path, capsys):
    genes_path = str(tmp_path / "genes.csv")
    outcomes_path = str(tmp_path / "outcomes.csv")
    GENES.T.to_csv(genes_path)
    OUTCOMES.to_csv(outcomes_path, index=False)

    result = shortlist.select(genes_path, "y", transpose=True, join=outcomes_path, **TEXTBOOK_SETTINGS)
    assert "g3" in result.selected
    recipe_path = tmp_path / "recipe.json"
    recipe_path.write_bytes(serialize_recipe(result.analysis))
    assert shortlist.replay(recipe_path, genes_path).selected == result.selected

    result = shortlist.select(outcomes_path, "y", join=genes_path, **TEXTBOOK_SETTINGS)
    model_path = tmp_path / "model.json"
    model_path.write_bytes(serialize_model(result.analysis))
    assert main(["predict", str(model_path), outcomes_path, "--join", genes_path]) == 0
    predictions = pd.read_csv(io.StringIO(capsys.readouterr().out)).filter(like="predict").iloc[:, 0]
    assert np.corrcoef(predictions, OUTCOMES["y"])[0, 1] > 0.9
