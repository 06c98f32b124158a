"""Groups and rows go by the user's columns."""

import pytest

from statsmodels_autocorr.report.wording.nouns import Nouns


@pytest.mark.parametrize(
    ("column", "text"),
    [
        *((name, "803 firms") for name in ("firm", "firms", "firm_id", "FirmID", "Firm code")),
        *((name, "803 conversations") for name in ("conv", "chat_id", "dialogueId", "convid", "CONV-UUID")),
        *((name, "803 clusters") for name in ("id", "g", "groups", 3, None, "x1", "a\\b{}", "会话")),
        ("country", "803 countries"),
        ("countries", "803 countries"),
        ("class", "803 classes"),
        ("batches", "803 batches"),
        ("person_id", "803 people"),
        ("school_district", "803 school districts"),
    ],
)
def test_groups(column, text):
    assert Nouns.of([column]).groups(803) == text


def test_rows_are_turns_only_where_a_column_says_so():
    assert Nouns.of(["firm"], ["year"]).rows(1200) == "1,200 rows"
    assert Nouns.of(["question"], ["turn_index"]).rows(1) == "1 turn"
    assert Nouns.of(["user", "conv"]) == Nouns("cluster", "turn")
