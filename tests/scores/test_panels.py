"""A judge beside several people, and the ordinal distance."""

import pickle

import krippendorff
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx
from sklearn import metrics

import statsmodels_autocorr as sma

PEOPLE = ["first", "second", "third"]


@pytest.fixture
def rated():
    """Ratings from 1 to 5, of which people skip a third. One judge is as good as a person, and one is far worse."""
    rng = np.random.default_rng(0)
    conv = np.repeat(np.arange(20), 30)
    quality = rng.normal(size=20)[conv] + rng.normal(size=len(conv))
    noise = dict.fromkeys([*PEOPLE, "good"], 0.5) | {"poor": 2}
    frame = pd.DataFrame({name: (3 + quality + rng.normal(0, sd, len(conv))).round() for name, sd in noise.items()})
    frame[PEOPLE] = frame[PEOPLE].mask(rng.random((len(conv), 3)) < 0.33)
    return frame.clip(1, 5).assign(conv=conv)


def stacked(rated, people=PEOPLE):
    return rated.melt(["conv", "good"], people, value_name="person").dropna()


def agreement(data, judges=("good", "poor"), truth=PEOPLE, **options):
    return sma.agreement(data, list(judges), truth=truth, groups="conv", **options)


@pytest.mark.parametrize("people", [PEOPLE, PEOPLE[:2]])
@pytest.mark.parametrize("distance", [None, "linear", "ordinal"])
def test_a_judge_meets_every_rating_and_the_panel_is_the_people_alone(rated, people, distance):
    table, numbers = agreement(rated, truth=people, distance=distance).table, ["estimate", "se"]
    one_by_one = sma.agreement(stacked(rated, people), ["person", "good"], groups="conv", distance=distance)
    assert_frame_equal(table.loc["good"][numbers], one_by_one.table[numbers])
    assert_frame_equal(table.loc["panel"], sma.agreement(rated, people, groups="conv", distance=distance).table)
    assert table.n["good", "kappa"] == rated[people].notna().any(axis=1).sum()


def test_two_classes_have_f1_and_the_order_of_the_people_does_not_matter(rated):
    binary = (rated > 3).mask(rated.isna()).astype(float).assign(conv=rated.conv)
    table, long = agreement(binary, truth=PEOPLE[:2]).table, stacked(binary, PEOPLE[:2])
    for name in ("precision", "recall", "f1"):
        assert table.estimate["good", name] == approx(getattr(metrics, f"{name}_score")(long.person, long.good))
        assert table.estimate["panel", name] == approx(metrics.f1_score(*binary[PEOPLE[:2]].dropna().to_numpy().T))
    assert_frame_equal(table, agreement(binary, truth=PEOPLE[1::-1]).table)


def test_pairs_tell_a_poor_judge_from_one_as_good_as_a_person(rated):
    found = pickle.loads(pickle.dumps(agreement(rated, distance="ordinal")))
    pairs = found.pairs("panel").set_index("a")
    assert (pairs.p_adjusted["good"] > 0.05).all() and (pairs.ci_high["poor"] < 0).all()


@pytest.mark.parametrize("weights", [None, "equal_groups"])
def test_easy_rows_that_one_person_rated_do_not_flatter_the_judge(rated, weights):
    doubly = rated[rated[PEOPLE].count(axis=1) > 1]
    easy = rated.assign(first=rated.poor, good=rated.poor, second=np.nan, third=np.nan)
    found, expected = (agreement(each, weights=weights) for each in (pd.concat([doubly, easy]), doubly))
    pairs = [each.pairs("panel").set_index(["a", "statistic"]).sort_index() for each in (found, expected)]
    assert_frame_equal(*(each[["difference", "se", "p"]] for each in pairs))
    assert found.table.estimate["poor", "accuracy"] > expected.table.estimate["poor", "accuracy"] + 0.1


@pytest.mark.parametrize("distance", [None, "linear", "ordinal"])
def test_people_who_never_rate_the_same_row_have_no_panel(rated, distance):
    found = agreement(
        rated.assign(second=rated.second.where(rated["first"].isna())), truth=PEOPLE[:2], distance=distance
    )
    assert found.table.estimate["panel"].isna().all() and found.table.ci_low["good"].notna().all()
    assert set(found.reasons) == {"it has no scored turn"} and "nan" not in found.summary()


def test_unclear_panels_are_refused(rated):
    with pytest.raises(ValueError, match="Rename"):
        agreement(rated.rename(columns={"good": "panel"}), ["panel"])
    with pytest.raises(ValueError, match="two columns named 'first'"):
        agreement(rated, ["first"])
    with pytest.raises(ValueError, match="two or more raters"):
        agreement(rated, truth=[])
    with pytest.raises(ValueError, match="at most 101"):
        agreement(rated.assign(good=np.arange(len(rated))), distance="ordinal")


@pytest.mark.parametrize("people", [PEOPLE, PEOPLE[:2]])
def test_ordinal_alpha_and_its_jackknife_equal_the_krippendorff_package(rated, people):
    rated[people] = rated[people] ** 3  # only the order counts
    rated["half"] = np.where(rated.index % 2, "odd", "even")
    table = sma.agreement(rated, people, groups="conv", by="half", distance="ordinal").table
    for half, own in rated.groupby("half"):
        whole, *left_out = (
            krippendorff.alpha(own[own.conv != conv][people].T, level_of_measurement="ordinal")
            for conv in range(-1, 20)
        )
        se = np.sqrt(19 / 20) * np.linalg.norm(np.subtract(left_out, whole))
        assert table.loc[(half, "alpha"), ["estimate", "se"]].tolist() == approx([whole, se])


def test_ordinal_kappa_is_the_quadratic_one_of_the_ranks(rated):
    ranks = rated[["good", "poor"]].stack().rank().unstack().assign(conv=rated.conv)
    found, expected = (
        sma.agreement(data, ["good", "poor"], groups="conv", distance=distance).table.estimate["kappa"]
        for data, distance in [(rated, "ordinal"), (ranks, "quadratic")]
    )
    assert found == approx(expected)


@pytest.mark.parametrize(("distance", "level"), [(None, "nominal"), ("quadratic", "interval"), ("ordinal", "ordinal")])
def test_a_crowd_is_tallied_and_gives_the_same_table(monkeypatch, distance, level):
    rng = np.random.default_rng(0)
    ratings = (rng.normal(size=(90, 1)) + rng.normal(size=(90, 20))).round().clip(-2, 2)
    crowd = pd.DataFrame(ratings).mask(rng.random(ratings.shape) < 0.7).add_prefix("rater ")
    data = crowd.assign(conv=np.arange(90) // 3)
    table = sma.agreement(data, list(crowd), groups="conv", distance=distance).table
    assert table.estimate["alpha"] == approx(krippendorff.alpha(crowd.T.to_numpy(), level_of_measurement=level))
    monkeypatch.setattr("statsmodels_autocorr.scores.agreement.FEW_PEOPLE", 20)
    assert_frame_equal(table, sma.agreement(data, list(crowd), groups="conv", distance=distance).table)


def test_classes_are_listed_in_order_and_a_rater_with_no_rating_is_named():
    ratings = pd.DataFrame({"a": [3, 1, 2, 2], "b": [3, 2, 2, 1], "c": np.nan, "conv": range(4)})
    text = " ".join(sma.agreement(ratings, ["a", "b", "c"], groups="conv", distance="ordinal").summary().split())
    assert "classes are 1, 2, 3" in text and "no rating at all from c" in text
