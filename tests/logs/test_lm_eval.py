"""read_lm_eval on logs that lm-evaluation-harness writes, offline, with its dummy model and local tasks."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import statsmodels_autocorr as sma
from statsmodels_autocorr.exceptions import LogWarning

pytest.importorskip("lm_eval")
pytestmark = pytest.mark.filterwarnings("ignore::statsmodels_autocorr.exceptions.LogWarning")
N = 12


def metrics(*names):
    return {"metric_list": [{"metric": name} for name in names]}


TASKS = {
    "pick_one": {
        "output_type": "multiple_choice",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        **metrics("f1", "acc_norm", "acc", "brier_score"),
    },
    "say": {
        "output_type": "generate_until",
        "doc_to_target": "answer",
        "filter_list": [
            {"name": "as-is", "filter": [{"function": "take_first"}]},
            {"name": "loud", "filter": [{"function": "uppercase"}, {"function": "take_first"}]},
        ],
        **metrics("exact_match", "bleu"),
    },
    "guess": {"output_type": "loglikelihood", "doc_to_target": "answer", **metrics("perplexity", "acc")},
    "prose": {"output_type": "loglikelihood_rolling", "doc_to_target": "answer", **metrics("word_perplexity")},
}


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    """A function that runs the harness and saves its files, as its command does, and returns its figures."""
    home = tmp_path_factory.mktemp("tasks")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"HF_HOME": str(home), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}.items():
            patch.setenv(name, value)
        from lm_eval import simple_evaluate
        from lm_eval.loggers import EvaluationTracker
        from lm_eval.tasks import TaskManager

        answers = ["lol", "lol", "LOL", "no"]  # the dummy model always says "lol"
        docs = [{"text": f"Q{k}", "choices": ["a", "bbb"], "label": k % 2, "answer": answers[k % 4]} for k in range(N)]
        (home / "docs.jsonl").write_text("\n".join(map(json.dumps, docs)))
        data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(home / "docs.jsonl")}}}
        for name, task in TASKS.items():
            config = {"task": name, "test_split": "test", "doc_to_text": "text", **data, **task}
            (home / f"{name}.yaml").write_text(json.dumps(config))
        (home / "suite.yaml").write_text(json.dumps({"group": "suite", "task": list(TASKS)}))
        manager = TaskManager(include_path=str(home), include_defaults=False)

        def run(folder, model="pretrained=org/a", task="pick_one", **options):
            tracker = EvaluationTracker(str(folder))
            options |= {"task_manager": manager, "evaluation_tracker": tracker, "bootstrap_iters": 0}
            results = simple_evaluate("dummy", model, [task], **options)
            samples = results.pop("samples", {})
            tracker.save_results_aggregated(results, samples)
            for name, each in samples.items():
                tracker.save_results_samples(name, each)
            return results["results"]

        yield run


@pytest.fixture(scope="module")
def written(harness, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    models = {"org/a": 1, "org/b": 2}
    return folder, {name: harness(folder, f"pretrained={name}", "suite", random_seed=k) for name, k in models.items()}


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written[0], tmp_path / "results")


def our_means(frame, score="score"):
    return sma.means(frame, score, by=["model", "task"], groups="question").table.estimate.dropna().to_dict()


def test_every_mean_is_the_harnesss_own(written):
    folder, figures = written
    frame = sma.read_lm_eval(folder)
    columns = {
        "acc": ["pick_one", "guess"],
        "acc_norm": ["pick_one"],
        "exact_match,as-is": ["say"],
        "exact_match,loud": ["say"],
    }
    for column, tasks in columns.items():
        key = column if "," in column else f"{column},none"
        theirs = {(model, task): figures[model][task][key] for model in figures for task in tasks}
        assert our_means(frame, column) == approx(theirs)
    main = {"pick_one": "acc_norm", "say": "exact_match,as-is", "guess": "acc"}
    assert frame.dropna(subset="metric").groupby("task").metric.first().to_dict() == main
    assert frame.score[frame.task == "say"].mean() == 0.5 and frame["exact_match,loud"].mean() == 0.25
    assert (len(frame), frame.question.nunique(), frame.attrs["notes"]) == (8 * N, 4 * N, [])
    assert frame.doc.str.get("text").tolist() == [f"Q{k}" for k in frame.id]


def test_metrics_that_are_no_means_do_not_keep_their_names(written):
    folder, figures = written
    with pytest.warns(LogWarning, match="not the mean of the samples for .*perplexity in guess"):
        frame = sma.read_lm_eval(folder / "org__a")
    for name in ["f1", "brier_score", "bleu,loud", "perplexity", "word_perplexity"]:
        assert name not in frame and frame[f"raw_{name}"].count() == N
    assert np.exp(-frame.raw_perplexity.mean()) == approx(figures["org/a"]["guess"]["perplexity,none"])
    assert frame.score[frame.task == "prose"].isna().all()


def test_one_file_gives_its_run_or_its_task(folder):
    assert set(sma.read_lm_eval(next(folder.glob("org__b/results_*"))).task) == set(TASKS)
    frame = sma.read_lm_eval(next(folder.glob("org__b/samples_say_*")))
    assert set(zip(frame.model, frame.task, strict=True)) == {("org/b", "say")}


def test_reruns_are_left_out_but_other_settings_are_not(harness, tmp_path):
    first = harness(tmp_path, random_seed=1)
    second = harness(tmp_path / "again.json", "pretrained=org/a,api_key=private,batch_size=2", random_seed=3)
    harness(tmp_path, limit=2)
    shots = harness(tmp_path, num_fewshot=1)
    early = harness(tmp_path, "pretrained=org/a,revision=step1", samples={"pick_one": [3, 5, 8]})
    assert first["pick_one"]["acc,none"] != second["pick_one"]["acc,none"]
    with pytest.warns(LogWarning, match="left out as repeated by a later or more complete run: org/a on pick_one"):
        frame = sma.read_lm_eval(tmp_path)
    expected = {
        ("org/a", "pick_one (shots=0)"): second,
        ("org/a", "pick_one (shots=1)"): shots,
        ("org/a (revision=step1)", "pick_one (shots=0)"): early,
    }
    assert our_means(frame, "acc") == approx({key: each["pick_one"]["acc,none"] for key, each in expected.items()})
    assert len(frame.attrs["left_out"]) == 2 and sma.read_lm_eval(tmp_path, runs="all").file.nunique() == 5


def test_runs_with_files_or_lines_missing_are_left_out_and_named(folder):
    next(folder.glob("org__b/results_*")).unlink()
    next(folder.glob("org__a/samples_guess_*")).unlink()
    cut = next(folder.glob("org__a/samples_say_*"))
    cut.write_text("".join(cut.read_text().splitlines(keepends=True)[:-1]))
    frame = sma.read_lm_eval(folder)
    assert set(frame.model) == {"org/a"} and set(frame.task) == {"pick_one", "prose"}
    assert len(frame.attrs["left_out"]) == 6 and frame.attrs["left_out"][f"org__a/{cut.name}"] == "unfinished"
    assert re.search(r"--log_samples writes: org/a on guess.*no file of results", " ".join(frame.attrs["notes"]))


def test_samples_that_name_no_filter_are_taken_in_order(folder):
    expected = sma.read_lm_eval(folder)
    for file in folder.rglob("*.jsonl"):
        file.write_text(re.sub(r'"filter": "[\w-]+", ', "", file.read_text()))
    assert sma.read_lm_eval(folder).equals(expected)


@pytest.mark.parametrize(
    ("line", "cause"),
    [('{"doc_id": 3, "do', "JSON"), ("{}", "doc_id"), ('{"doc_id": 3, "filter": "none"}', "repeated")],
)
def test_a_bad_line_is_named(folder, line, cause):
    file = next(folder.glob("org__a/samples_guess_*"))
    file.write_text(file.read_text() + line)
    with pytest.raises(ValueError, match=f"{file.name}, line {N + 1}: .*{cause}"):
        sma.read_lm_eval(folder)


def test_the_manuals_example(folder, written, monkeypatch):
    monkeypatch.chdir(folder.parent)
    page, namespace = (Path(__file__).parents[2] / "docs" / "logs.md").read_text(encoding="utf-8"), {"sma": sma}
    exec(re.search(r"```py\n([^`]*read_lm_eval.*?)```", page, re.DOTALL)[1], namespace)
    assert namespace["board"].table.estimate["org/b", "pick_one"] == approx(written[1]["org/b"]["pick_one"]["acc,none"])
