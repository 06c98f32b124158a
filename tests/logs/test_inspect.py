"""read_inspect on logs that Inspect writes, offline, with its mock model."""

import hashlib
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import statsmodels_autocorr as sma
from statsmodels_autocorr.exceptions import LogWarning

pytest.importorskip("inspect_ai")
from inspect_ai import Epochs, Task, eval, task
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.scorer import Score, accuracy, frequency, mean, metric, scorer, stderr
from inspect_ai.solver import solver

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels_autocorr.exceptions.LogWarning")
N = 8


def luck(state, salt=""):
    return hashlib.sha256(f"{salt}{state.model} {state.sample_id} {state.epoch}".encode()).digest()[0] % 100


@solver
def attempt(failing=()):
    async def solve(state, generate):
        if (state.sample_id, state.epoch) in failing:
            raise RuntimeError("timed out")
        return state

    return solve


def scorer_of(name, metrics, value):
    @scorer(metrics, name=name)
    def made():
        async def score(state, target):
            return Score(value=value(state))

        return score

    return made()


def grade(salt=""):
    return scorer_of("grade", [accuracy(), stderr()], lambda state: "CPII"[luck(state, salt) % 4])


def rubric():
    def value(state):
        style = math.nan if state.sample_id == 3 else luck(state) / 10
        return math.nan if state.sample_id == 4 else {"right": "CI"[luck(state) % 2], "style": style}

    return scorer_of("rubric", {"*": [mean()]}, value)


@metric
def geometric():
    def compute(scores):
        return math.prod(each.value for each in scores) ** (1 / N)

    return compute


def run(folder, model="a", name="quiz", scorers=None, failing=(), **options):
    samples = [Sample(f"Question {k}", id=k, metadata={"topic": k % 2}) for k in range(1, N + 1)]
    quiz = Task(samples, solver=attempt(failing), scorer=scorers or grade(), name=name)
    return eval(quiz, f"mockllm/{model}", log_dir=str(folder), display="none", log_realtime=False, **options)[0]


def figure(log):
    return log.results.scores[0].metrics["accuracy"].value


def our_means(frame, score="score"):
    return sma.means(frame, score, by=["model", "task"], groups="question").table.estimate.to_dict()


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    for name in ["XDG_DATA_HOME", "XDG_CACHE_HOME"]:
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / "home"))


@pytest.mark.parametrize(
    ("epochs", "log_format"),
    [
        (1, "eval"),
        (3, "json"),
        (Epochs(3, ["max", "mean", "median", "mode", "pass_at_3", "at_least_2"]), "eval"),
        (Epochs(3, []), "eval"),
    ],
)
def test_every_mean_is_inspects_own_despite_errors(tmp_path, epochs, log_format):
    failing = [(1, 1), (1, 2), (1, 3), (2, 2)]
    options = {"epochs": epochs, "log_format": log_format, "fail_on_error": False}
    log = run(tmp_path, scorers=[grade(), rubric()], failing=failing, **options)
    frame = sma.read_inspect(tmp_path)
    assert len(log.results.scores) >= 3
    for score in log.results.scores:
        name = "grade" if score.scorer == "grade" else f"rubric_{score.name}"
        name += "" if score.reducer in (None, "mean") else f",{score.reducer}"
        theirs = next(iter(score.metrics.values())).value
        assert our_means(frame, name) == approx({("mockllm/a", "quiz"): theirs})
    assert frame.score.mean() == approx(figure(log))
    assert frame.question.nunique() == N and "timed out" in frame.error[0] and math.isnan(frame.score[0])
    errors, *partly = frame.attrs["notes"]
    counted = "Samples that ended in an error: 1" if len(frame) == N else "Epochs that ended in an error: 4"
    assert errors == f"{counted} of mockllm/a on quiz."
    assert [": 1 of mockllm/a on quiz." in note for note in partly] == [True] * (len(frame) == N and epochs != 1)


def test_a_share_of_epochs_has_bounds_and_a_rating_has_none(tmp_path):
    run(tmp_path, scorers=[grade(), rubric()], epochs=3)
    frame = sma.read_inspect(tmp_path)

    def limits(data, score, **options):
        return sma.means(data, score, groups="question", **options).table[["ci_low", "ci_high"]].to_numpy()

    assert frame.attrs["shares"] == ["score", "grade", "rubric_right"]
    assert limits(frame, "score") == approx(limits(frame, "score", bounds=(0, 1)))
    assert limits(frame, "score") != approx(limits(frame, frame.score.to_numpy()))
    percent = frame.assign(score=100 * frame.score)
    assert limits(percent, "score") == approx(limits(frame, percent.score.to_numpy()))


@pytest.mark.parametrize("failing", [[(1, 1), (1, 2)], [(1, 1)]])
def test_a_rerun_that_met_errors_displaces_no_whole_run(tmp_path, failing):
    whole = run(tmp_path, epochs=2)
    run(tmp_path, epochs=2, failing=failing, fail_on_error=False)
    assert set(sma.read_inspect(tmp_path).file) == {Path(whole.location).name}


def test_epochs_can_have_rows_of_their_own(tmp_path):
    log = run(tmp_path, epochs=Epochs(2, "max"))
    frame = sma.read_inspect(log.location, epochs=True)
    grades = {(each.id, each.epoch): {"C": 1, "P": 0.5, "I": 0}[each.scores["grade"].value] for each in log.samples}
    assert frame.set_index(["id", "epoch"]).grade.to_dict() == grades
    assert frame.metadata.str.get("topic").tolist() == (frame.id % 2).tolist()


def test_reruns_and_crashed_runs_are_left_out_and_named(tmp_path):
    first, second = run(tmp_path, scorers=grade("old")), run(tmp_path, max_connections=3, seed=1)
    trial = run(tmp_path, limit=2)
    other, crashed = run(tmp_path, "b"), run(tmp_path, "c", failing=[(N, 1)])
    unscored = run(tmp_path, "d", failing=[(k + 1, 1) for k in range(N)], fail_on_error=False)
    assert figure(first) != figure(second) and crashed.status == "error"
    with pytest.warns(LogWarning, match="left out as crashed: mockllm/c on quiz"):
        frame = sma.read_inspect(tmp_path)
    assert our_means(frame) == approx({("mockllm/a", "quiz"): figure(second), ("mockllm/b", "quiz"): figure(other)})
    assert set(frame.attrs["left_out"]) == {Path(log.location).name for log in [first, trial, crashed, unscored]}
    table = sma.means(frame[frame.task == "quiz"], "score", by="model", groups="question").to_table()
    for suffix in [".md", ".tex", ".html", ".csv"]:
        table.save(file := tmp_path / f"board{suffix}")
        assert "crashed" in file.read_text(encoding="utf-8")
    assert sma.read_inspect(tmp_path, runs="all").file.nunique() == 4
    with pytest.raises(ValueError, match=r"No run can be used.*crashed"):
        sma.read_inspect(crashed.location)


def test_other_settings_tasks_and_parts_are_not_reruns(tmp_path):
    cold, hot = run(tmp_path, temperature=0), run(tmp_path, scorers=grade("hot"), temperature=1)
    halves = [run(tmp_path, "b", "exam", limit=part) for part in [(0, N // 2), (N // 2, N)]]
    frame = sma.read_inspect(tmp_path)
    expected = {
        ("mockllm/a (temperature=0.0)", "quiz"): figure(cold),
        ("mockllm/a (temperature=1.0)", "quiz"): figure(hot),
        ("mockllm/b", "exam"): np.mean([figure(half) for half in halves]),
    }
    assert our_means(frame) == approx(expected) and frame.question.nunique() == 2 * N and not frame.attrs["notes"]


def test_a_tasks_arguments_name_the_task_and_not_the_model(tmp_path):
    @task
    def quiz(prompt):
        steps = [attempt()] * (1 + (len(prompt) > 5))
        return Task([Sample("Question", id=k + 1) for k in range(N)], solver=steps, scorer=grade())

    eval([quiz("Go"), quiz("Think. " * 20)], "mockllm/a", log_dir=str(tmp_path), display="none")
    frame = sma.read_inspect(tmp_path)
    assert set(frame.model) == {"mockllm/a"} and frame.question.nunique() == N
    assert frame.task.str.fullmatch(r"quiz \(prompt=(Go|\w{8})\)").all() and frame.task.nunique() == 2


def test_a_score_whose_metric_is_no_mean_does_not_take_its_name(tmp_path):
    surprise = scorer_of("surprise", [geometric()], lambda state: luck(state) + 1)
    tone = scorer_of("tone", [frequency()], lambda state: ["warm", "cold"][luck(state) % 2])
    log = run(tmp_path, scorers=[surprise, tone, grade()])
    with pytest.warns(LogWarning, match="not the mean of the samples for surprise in quiz, tone in quiz"):
        frame = sma.read_inspect(tmp_path)
    assert "surprise" not in frame and set(frame.metric) == {"grade"} and set(frame.raw_tone) == {"warm", "cold"}
    assert stats.gmean(frame.raw_surprise) == approx(log.results.scores[0].metrics["geometric"].value)


def test_a_standard_error_is_not_taken_for_a_mean(tmp_path):
    run(tmp_path, scorers=scorer_of("rare", [geometric(), stderr()], lambda state: int(state.sample_id == 1)))
    assert sma.read_inspect(tmp_path).raw_rare.sum() == 1


def test_a_log_without_samples_still_has_scores(tmp_path):
    log = run(tmp_path, log_samples=False)
    assert sma.read_inspect(tmp_path).grade.mean() == approx(figure(log))


def test_copied_unfinished_and_broken_files(tmp_path):
    log = run(tmp_path)
    shutil.copy(log.location, tmp_path / "copy.eval")
    write_eval_log(log.model_copy(update={"status": "started"}), tmp_path / "killed.eval")
    frame = sma.read_inspect(tmp_path)
    assert len(frame) == N and frame.attrs["left_out"]["killed.eval"] == "unfinished"
    for content in [b"", Path(log.location).read_bytes()[:500]]:
        (tmp_path / "cut.eval").write_bytes(content)
        with pytest.raises(ValueError, match=r"cannot read .*cut\.eval"):
            sma.read_inspect(tmp_path)


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logs = [run("logs", model) for model in "ab"]
    page, namespace = (Path(__file__).parents[2] / "docs" / "logs.md").read_text(encoding="utf-8"), {"sma": sma}
    exec(re.search(r"```py\n([^`]*read_inspect.*?)```", page, re.DOTALL)[1], namespace)
    assert sorted(namespace["board"].table.estimate) == approx(sorted(map(figure, logs)))


def test_a_rerun_of_the_samples_that_failed_fills_them_in(tmp_path):
    whole = run(tmp_path / "whole")
    run(tmp_path / "parts", failing=[(2, 1), (5, 1), (6, 1)], fail_on_error=False)
    run(tmp_path / "parts", sample_id=[2, 5, 6], failing=[(6, 1)], fail_on_error=False)
    frame, expected = sma.read_inspect(tmp_path / "parts"), sma.read_inspect(whole.location).set_index("id").score
    assert frame.set_index("id").score.sort_index().equals(expected.mask(expected.index == 6))
    assert "from the more complete run: 3 of mockllm/a" in " ".join(frame.attrs["notes"])


def test_a_model_scored_without_some_epochs_is_marked(tmp_path):
    run(tmp_path, "a", epochs=2)
    run(tmp_path, "b", epochs=2, failing=[(1, 2), (4, 1)], fail_on_error=False)
    frame = sma.read_inspect(tmp_path)
    assert frame.question[frame.partly_scored].tolist() == ["quiz/1", "quiz/4"]
    board = sma.means(frame, "score", by="model", groups="question")
    assert board.to_frame().Note.to_dict() == {"mockllm/a": "", "mockllm/b": "¶"}


@pytest.mark.parametrize("by_epoch", [False, True])
def test_a_rerun_fills_in_samples_that_failed_in_some_epochs_even_if_it_overlaps(tmp_path, by_epoch):
    whole = run(tmp_path / "whole", epochs=2)
    run(tmp_path / "parts", epochs=2, failing=[(2, 1), (5, 1), (5, 2), (6, 2)], fail_on_error=False)
    run(tmp_path / "parts", epochs=2, sample_id=[2, 5, 6, 7])
    frame, expected = (sma.read_inspect(each, epochs=by_epoch) for each in (tmp_path / "parts", whole.location))
    keys = ["id", "epoch"] if by_epoch else "id"
    assert frame.set_index(keys).score.sort_index().equals(expected.set_index(keys).score.sort_index())
    assert "partly_scored" not in frame and not any("error" in note for note in frame.attrs["notes"])
