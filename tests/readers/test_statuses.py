"""Statuses and placeholders as registries write them. Nothing in doubt is counted as alive."""

import pandas as pd
import pytest
from stratascope.api import ImportOptions, InputError


@pytest.fixture
def events(study):
    def read(statuses, column="status", **options):
        clinical = pd.DataFrame({"patient_id": range(len(statuses)), "months": 10, column: statuses})
        study.import_cohort("c", [], clinical, ImportOptions(survival=[("os", "months", column)], **options))
        return [None if pd.isna(event) else event for event in study.table("c", "patients")["os_event"]]

    return read


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["Alive", "Dead", "Dead tumor free", "Died disease-free"], [0, 1, 1, 1]),
        (["Alive", "Dead", "Not Reported", "Not available", "No data", "Unknown"], [0, 1, None, None, None, None]),
        (["0:LIVING", "1:DECEASED", "[Discrepancy]", "'--", "not_reported"], [0, 1, None, None, None]),
        (["No evidence of disease", "Not dead", "Lost to follow-up", "Event-free", "Relapsed"], [0, 0, 0, 0, 1]),
    ],
)
def test_words_that_say(events, statuses, expected):
    assert events(statuses) == expected


@pytest.mark.parametrize(
    ("column", "doubtful"),
    [
        ("status", "Not alive"),
        ("status", "No follow-up"),
        ("status", "Disease free, dead"),
        ("status", "Relapsed, alive"),
        ("recurrence", "Died disease-free"),
        ("dfs_status", "Alive with disease"),
    ],
)
def test_words_in_doubt_are_asked_about(events, column, doubtful):
    with pytest.raises(InputError, match=f"ambiguous in '{doubtful.lower()}'"):
        events(["Censored", "Event", doubtful], column)


@pytest.mark.parametrize("statuses", [["LIVING", "DECEASED", "DECESED"], ["DECEASED", "DECESED"], ["DECEASED", "Dead"]])
def test_naming_the_event_does_not_make_every_other_word_censoring(events, statuses):
    with pytest.raises(InputError, match=f"ambiguous in '{statuses[-1].lower()}'.*--censored-value"):
        events(statuses, event_values=["DECEASED"])


@pytest.mark.parametrize(
    ("statuses", "options", "expected"),
    [
        (
            ["LIVING", "DECEASED", "DECESED", "[Discrepancy]"],
            {"event_values": ["DECEASED", "DECESED"]},
            [0, 1, 1, None],
        ),
        (["D", "A", "L"], {"event_values": ["D"], "censored_values": ["status=A", "status=L"]}, [1, 0, 0]),
        (["tot", "lebt"], {"event_values": ["tot"]}, [1, 0]),
        (["Died of disease", "Died of other causes", "Living"], {"event_values": ["Died of disease"]}, [1, 0, 0]),
        (["1", "2", "3"], {"event_values": ["2"]}, [0, 1, 0]),
    ],
)
def test_stated_values_settle_it(events, statuses, options, expected):
    assert events(statuses, **options) == expected


@pytest.mark.parametrize(
    "word", ["[Discrepancy]", "[Not Evaluated]", "[Pending]", "[Completed]", "[null]", "'--", "[Redacted]", "Unknown"]
)
def test_a_placeholder_is_no_class_and_leaves_numbers_as_numbers(study, word):
    clinical = pd.DataFrame({"id": range(4), "stage": ["I", "II", word, "II"], "age": ["61", "55", word, "70"]})
    study.import_cohort("c", [], clinical, ImportOptions(labels=["stage"]))
    assert study.workspace.cohort("c").outcomes["stage"].classes == ["I", "II"]
    assert study.table("c", "patients")["age"].dropna().tolist() == [61, 55, 70]


def test_values_that_only_look_like_placeholders_stay(study):
    columns = {"therapy": ["Completed", "Pending"], "band": ["[0-5]", "6+"], "site": ["[left]", "[right]"]}
    study.import_cohort("c", [], pd.DataFrame({"id": ["a", "b"], **columns}))
    assert study.table("c", "patients")[list(columns)].to_dict("list") == columns
