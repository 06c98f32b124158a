"""An evaluation tool's runs, each of one model on one task: which of them count, and their frame."""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..exceptions import LogWarning, warn
from ..options import listing
from .files import Record, with_notes

RUNS = ("latest", "all")
RERUN = "repeated by a later or more complete run"
# These settings of a model say how a run was served, or which repeat it is, and not what was tested. Some are secrets.
INCIDENTAL = re.compile(
    "api_?key|secret|password|header|(^|_)token$|url|device|batch|parallel|concurren|connections|retries|timeout"
    "|_memory|cache|trust_remote|custom_outputs|^seed$",
    re.IGNORECASE,
)
LONGEST_SETTING = 30  # characters
COLUMNS = (
    "model",
    "task",
    "question",
    "score",
    "metric",
    "file",
    "id",
    "epoch",
    "error",
    "tokens",
    "partly_scored",
    "metadata",
    "doc",
)


@dataclass
class Run:
    """One model on one task."""

    file: str
    model: str
    task: str
    started: tuple[str, float]  # as logged, and then the file's time, to break ties
    model_settings: Record = field(default_factory=dict)
    task_settings: Record = field(default_factory=dict)
    fault: str = ""  # why the run cannot be used
    rows: list[Record] = field(default_factory=list)  # each has its question's "id"
    means: list[str] = field(default_factory=list)  # the scores whose means are the tool's own
    others: list[str] = field(default_factory=list)
    shares: list[str] = field(default_factory=list)  # the means that are made of passes and failures
    n_errors: int = 0  # in samples, or in epochs if there are several
    n_replaced: int = 0  # the questions that are taken from another run

    def __str__(self) -> str:
        return f"{self.model} on {self.task}"

    @cached_property
    def scored(self) -> dict[str, bool]:
        """The questions that have a score, and whether all their epochs do."""
        columns = [_column(name) for name in self.means]
        has_score: defaultdict[str, list[bool]] = defaultdict(list)
        for row in self.rows:
            is_scored = not columns or any(not math.isnan(row[each]) for each in columns)
            has_score[row["question"]] += [is_scored, is_scored and "partly_scored" not in row]
        return {question: all(own) for question, own in has_score.items() if any(own)}

    def add_score(self, name: str, values: Iterable[object], is_mean: bool) -> None:
        """Add a value to each row. A score whose mean is not the tool's figure is not given the figure's name."""
        (self.means if is_mean else self.others).append(name)
        column = _column(name) if is_mean else f"raw_{name}"
        for row, value in zip(self.rows, values, strict=True):
            row[column] = value


def _column(score: str) -> str:
    return f"score_{score}" if score in COLUMNS else score


def has_mean(values: list[float], reported: Collection[Any]) -> bool:
    """Whether the mean of the values that are present is among a tool's figures, which may be in single precision."""
    present = [value for value in values if not math.isnan(value)]
    if not present:
        return False
    mean = sum(present) / len(present)
    return any(isinstance(each, int | float) and math.isclose(mean, each, rel_tol=1e-6) for each in reported)


def runs_frame(found: list[Run], runs: str) -> pd.DataFrame:
    """The rows of the runs that count, with notes on the others."""
    faulty = [run for run in found if run.fault]
    finished = [run for run in found if not run.fault]
    if not finished:
        raise ValueError(f"No run can be used: {listing(f'{run.file} ({run.fault})' for run in faulty)}.")
    for run in finished:
        for row in run.rows:
            row["question"] = f"{run.task}/{row['id']}"  # before settings join the task's name
    _name_variants(finished)
    kept, repeated = _without_reruns(finished) if runs == "latest" else (finished, [])

    frame = _frame(kept)
    left_out = faulty + repeated
    frame.attrs["left_out"] = {run.file: run.fault for run in left_out}
    frame.attrs["shares"] = _shares(frame, kept)
    if others := dict.fromkeys(f"{name} in {run.task}" for run in kept for name in run.others):
        warn(
            f"The tool's own figure is not the mean of the samples for {listing(others)}. "
            "Their values are kept as logged, in columns that start with raw_.",
            LogWarning,
        )
    return with_notes(frame, _notes(kept, left_out))


def _name_variants(runs: list[Run]) -> None:
    """Add to a name the settings that tell its runs apart, so that none of them is taken for a rerun."""
    by_task, by_pair = defaultdict(list), defaultdict(list)
    for run in runs:
        by_task[run.task].append(run.task_settings)
    task_keys = {task: _differing(settings) for task, settings in by_task.items()}
    for run in runs:
        run.task = _with_settings(run.task, run.task_settings, task_keys[run.task])
        by_pair[run.model, run.task].append(run.model_settings)
    # A model may have other settings for each task, and still be one model.
    model_keys: defaultdict[str, set[str]] = defaultdict(set)
    for (model, _), settings in by_pair.items():
        model_keys[model] |= {key for key in _differing(settings) if not INCIDENTAL.search(key)}
    for run in runs:
        run.model = _with_settings(run.model, run.model_settings, model_keys[run.model])


def _differing(settings: list[Record]) -> set[str]:
    keys = {key for each in settings for key in each}
    return {key for key in keys if len({str(each.get(key)) for each in settings}) > 1}


def _with_settings(name: str, settings: Record, keys: set[str]) -> str:
    shown = [f"{key}={_short(settings[key])}" for key in sorted(keys) if settings.get(key) is not None]
    return f"{name} ({', '.join(shown)})" if shown else name


def _short(setting: object) -> str:
    """A long setting, such as a prompt, is shown by its checksum."""
    text = str(setting)
    return text if len(text) <= LONGEST_SETTING else f"{zlib.crc32(ascii(text).encode()):08x}"


def _without_reruns(runs: list[Run]) -> tuple[list[Run], list[Run]]:
    """Of runs that share questions, the most complete counts, and then the latest.

    So neither a quick trial nor a rerun that met errors displaces a full run. A further run counts too if most of its
    scores fill gaps: questions that those before it lack, or that it alone scored in every epoch.
    """
    sources: defaultdict[tuple[str, str], dict[str, Run]] = defaultdict(dict)  # the run that each question comes from
    counted = set()
    for run in sorted(runs, key=lambda run: (len(run.scored), -run.n_errors, run.started), reverse=True):
        source = sources[run.model, run.task]
        gaps = [
            name for name, is_whole in run.scored.items() if name not in source or is_whole > source[name].scored[name]
        ]
        if 2 * len(gaps) > len(run.scored):
            source |= dict.fromkeys(gaps, run)
            counted.add(run.file)
    kept = [run for run in runs if run.file in counted]
    for run in kept:
        source = sources[run.model, run.task]
        run.n_replaced = len(
            {row["question"] for row in run.rows if source.setdefault(row["question"], run) is not run}
        )
        run.rows = [row for row in run.rows if source[row["question"]] is run]
    return kept, [replace(run, fault=RERUN) for run in runs if run.file not in counted]


def _frame(runs: list[Run]) -> pd.DataFrame:
    # A task's main score is the same for every model: the first of those that most of its runs have.
    scores: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        scores[run.task].update(run.means)
    for run in runs:
        metric = max(scores[run.task], key=scores[run.task].__getitem__, default=None)
        column = metric and _column(metric)
        shared = {"model": run.model, "task": run.task, "metric": metric, "file": run.file}
        for row in run.rows:
            row.update(shared, score=row.get(column or "", math.nan))
    frame = pd.DataFrame([row for run in runs for row in run.rows])
    if "partly_scored" in frame:
        frame["partly_scored"] = frame.partly_scored.notna()
    leading = list(COLUMNS[:5])
    trailing = [name for name in COLUMNS[5:] if name in frame]
    return frame[leading + [name for name in frame if name not in COLUMNS] + trailing]


def _shares(frame: pd.DataFrame, runs: list[Run]) -> list[str]:
    """The columns that lie between 0 and 1 by their making, in every run."""
    unbounded = {name for run in runs for name in run.means if name not in run.shares}
    names = dict.fromkeys(name for run in runs for name in run.shares if name not in unbounded)
    return ["score"] * set(frame.metric.dropna()).issubset(names) + [_column(name) for name in names]


def _notes(kept: list[Run], left_out: list[Run]) -> list[str]:
    by_fault = defaultdict(list)
    for run in left_out:
        by_fault[run.fault].append(f"{run} ({run.started[0][:19].replace('T', ' ')})")
    notes = [f"Runs left out as {fault}: {listing(names, 4)}." for fault, names in by_fault.items()]
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by note, and then by model and task
    for run in kept:
        things = "Epochs" if any(row.get("epoch", 1) > 1 for row in run.rows) else "Samples"
        n_partly = sum("partly_scored" in row for row in run.rows)
        n_errors = sum(row.get("error") is not None for row in run.rows)
        counts[f"{things} that ended in an error"][str(run)] += n_errors - n_partly
        counts["Samples scored without their epochs that ended in an error"][str(run)] += n_partly
        counts["Samples that were run twice, and are taken from the more complete run"][str(run)] += run.n_replaced
    for text, by_run in counts.items():
        if named := [f"{count:,} of {run}" for run, count in by_run.items() if count]:
            notes.append(f"{text}: {listing(named, 4)}.")
    return notes
