"""Coverage of the scores' intervals, through the public calls.

python benchmarks/calibration_scores.py [--runs 500] [--data FOLDER] [SECTION ...]

FOLDER holds, as CSV files, the public sets that docs/calibration-scores.md lists. Without it, only the simulated
populations run. Many runs are cells of one call, which gives each the numbers that it would have alone. A run with no
interval counts as a miss for means, and is left out and counted for the other statistics.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import machine, show
from populations_scores import SIMULATED, generator, real, resamples, simulated, simulated_board
from scipy import stats

import statsmodels_autocorr as sma

warnings.simplefilter("ignore")
SIZES, DRAWS, FLOOR = (20, 50, 200), 399, 93
# The slower sections take this part of the runs.
JOINT_SHARE, EVALSTATS_SHARE = 0.5, 0.1

REAL_MEANS = {
    "halie_dialogue": dict.fromkeys(["sensibility", "specificity", "interestingness", "humanness", "words", "elapsed"]),
    "conture": {"liked": None, "rating": (0, 2), "words": None},
    "mathconverse": {"fully_correct": None, "helpfulness": (0, 6), "correctness": (1, 6)},
    "persuasion": dict.fromkeys(["agree_donation", "off_task", "emotion_appeal", "conv_donated", "words_cummean"]),
    "casino": dict.fromkeys(["small_talk", "no_need", "uv_part"]) | {"speaker_satisfaction": (1, 5)},
}
SIMULATED_MEANS = dict.fromkeys(["normal", "lognormal", "pass50", "pass90", "pass98"])
SIMULATED_MEANS |= {"rating": (1, 5), "top_rating": (1, 5)}


def populations(options, simulated_cases, real_cases):
    """Each case with its population: the simulated ones in every design, and then the real ones."""
    for design in SIMULATED:
        yield from ((design, simulated(design), case) for case in simulated_cases)
    for name, *case in real_cases if options.data else []:
        yield name.removesuffix("_dialogue"), real(options.data, name), tuple(case)


def holds(truth, low, high):
    return (np.asarray(low) <= np.asarray(truth) + 1e-12) & (np.asarray(truth) - 1e-12 <= np.asarray(high))


def rate(covered, runs):
    """A percentage, starred if it is under the floor by more than two simulation errors."""
    percent = 100 * np.mean(covered)
    return f"{percent:.1f}" + ("*" if percent < FLOOR - 2 * np.sqrt(FLOOR * (100 - FLOOR) / runs) else "")


def coverage(truth, limits):
    """Among the runs that have an interval, with the share that have none if it is 1% or more."""
    found = limits.ci_low.notna().to_numpy()
    text = rate(holds(truth, limits.ci_low, limits.ci_high)[found], max(found.sum(), 1))
    return text + (f" ({1 - found.mean():.0%} none)" if found.mean() <= 0.99 else "")


def by_size(title, rows, columns=("",)):
    """Rows of a name and then, for each number of conversations, a value for each of ``columns``."""
    headers = ["", *(f"{column} G={size}".strip() for column in columns for size in SIZES)]
    show(title, headers, [[name, *np.transpose(cells).ravel()] for name, *cells in rows])


def percentile_limits(frame, score, n_groups):
    """The plain percentile bootstrap of each run's mean."""
    sums = frame.groupby(["run", "conv"])[score].agg(["sum", "count"]).unstack(fill_value=0)
    counts = generator("percentile").multinomial(n_groups, np.full(n_groups, 1 / n_groups), DRAWS).T
    return np.nanquantile(
        (sums["sum"].to_numpy() @ counts) / (sums["count"].to_numpy() @ counts), [0.025, 0.975], axis=1
    ).T


def mean_cell(name, frame, score, bounds, n_groups, runs):
    tables, plain = [], []
    for part in resamples(frame[["conv", score]], n_groups, runs, name):
        tables.append(sma.means(part, score, by="run", groups="conv", bounds=bounds).table)
        plain.append(percentile_limits(part, score, n_groups))
    table, truth = pd.concat(tables), frame[score].mean()
    half_width = table.se * stats.t.ppf(0.975, table.df)
    width = (table.ci_high - table.ci_low).median() / (2 * half_width.median())
    return [
        rate(holds(truth, table.ci_low, table.ci_high), runs),
        f"{width:.2f}",
        rate(holds(truth, table.estimate - half_width, table.estimate + half_width), runs),
        rate(holds(truth, *np.concatenate(plain).T), runs),
    ]


def means(options):
    real_cases = [(name, *case) for name, own in REAL_MEANS.items() for case in own.items()]
    cases = list(populations(options, SIMULATED_MEANS.items(), real_cases))
    if options.data:
        cases += [
            (f"sycon {model}", own, ("score", None))
            for model, own in real(options.data, "sycon_debate").groupby("model")
        ]
    rows = [
        [
            f"{name} `{score}` ({frame[score].mean():.3g})",
            *(mean_cell(name, frame, score, bounds, size, options.runs) for size in SIZES),
        ]
        for name, frame, (score, bounds) in cases
    ]
    by_size(
        "Means: coverage, median width over t's, and the coverage of t and of percentiles",
        rows,
        ("ours", "width", "t", "percentile"),
    )


def boards(options):
    for design in SIMULATED:
        for shape in ("normal", "lognormal", "pass"):
            yield f"{design}, {shape}, 8 paired", simulated_board(design, shape, True)
            yield f"{design}, {shape}, 2 unpaired", simulated_board(design, shape, False)
    if options.data:
        yield "sycon, 11 paired", real(options.data, "sycon_debate")
        for name, score in (
            ("halie_dialogue", "sensibility"),
            ("halie_dialogue", "words"),
            ("mathconverse", "fully_correct"),
        ):
            frame = real(options.data, name)
            yield (
                f"{name.removesuffix('_dialogue')} `{score}`, unpaired",
                frame.assign(model=frame.model.map("m{}".format), score=frame[score]),
            )


def board_cell(name, frame, n_groups, runs):
    """The share of runs in which all the pairs hold, and all the ranks."""
    frame = frame[["conv", "model", "score"]].astype({"model": "category"})
    truth = frame.groupby("model").score.mean()
    pairs, ranks = [], []
    for part in resamples(frame, n_groups, runs, name):
        board = sma.means(part, "score", by=["model", "run"], groups="conv")
        found = board.pairs().dropna()
        gap = truth[found.a].to_numpy() - truth[found.b].to_numpy()
        pairs.append(pd.Series(holds(gap, found.ci_low, found.ci_high)).groupby(found.run.to_numpy()).all())
        found = board.ranks().reset_index()
        best, worst = (truth.rank(method=method, ascending=False)[found.model].to_numpy() for method in ("min", "max"))
        ranks.append(((found.rank_low <= worst) & (best <= found.rank_high)).groupby(found.run).all())
    return [rate(pd.concat(pairs), runs), rate(pd.concat(ranks), runs)]


def joint(options):
    runs = int(JOINT_SHARE * options.runs)
    rows = [[name, *(board_cell(name, frame, size, runs) for size in SIZES)] for name, frame in boards(options)]
    by_size(f"Leaderboards: all pairs, and all ranks, at once ({runs} runs)", rows, ("pairs", "ranks"))


def band_cell(name, frame, score, n_groups, runs):
    frame = frame.loc[frame.turn <= 10, ["conv", "turn", score]]
    parts = resamples(frame, n_groups, runs, name)
    found = pd.concat(sma.means(part, score, by=["run", "turn"], groups="conv").bands() for part in parts).dropna()
    truth = frame.groupby("turn")[score].mean()[found.index.get_level_values("turn")]
    return [rate(pd.Series(holds(truth, found.band_low, found.band_high), found.index).groupby("run").all(), runs)]


def bands(options):
    real_cases = [("halie_dialogue", "sensibility"), ("conture", "words"), ("casino", "small_talk")]
    cases = list(populations(options, [("normal",), ("lognormal",), ("pass90",)], real_cases))
    if options.data:
        debate = real(options.data, "sycon_debate")
        cases += [
            (f"sycon {model}", debate[debate.model == model], ("score",))
            for model in ("o3-mini", "claude", "gemma-2-9b-it")
        ]
    runs = int(JOINT_SHARE * options.runs)
    rows = [
        [f"{name} `{score}`", *(band_cell(name, frame, score, size, runs) for size in SIZES)]
        for name, frame, (score,) in cases
    ]
    by_size(f"Bands: the first ten turns at once ({runs} runs)", rows)


def gold_cell(name, frame, label, judge, whole, n_groups, runs):
    frame, rng, tables, alone = frame[["conv", label, judge]].dropna(), generator(name, "gold"), [], []
    for part in resamples(frame, n_groups, runs, name):
        part["gold"] = part[label].where(part.conv < 0.3 * n_groups if whole else rng.random(len(part)) < 0.3)
        tables.append(sma.means(part, judge, gold="gold", by="run", groups="conv").table)
        alone.append(sma.means(part, "gold", by="run", groups="conv").table)
    table, alone = pd.concat(tables), pd.concat(alone)
    width = (table.ci_high - table.ci_low).median() / (alone.ci_high - alone.ci_low).median()
    return [coverage(frame[label].mean(), table), f"{width:.2f}"]


def gold(options):
    cases = [("normal", "close"), ("lognormal", "loose_lognormal"), ("fair", "close_fair"), ("event", "close_event")]
    real_cases = [
        ("halie_dialogue", "sensibility", "fluency"),
        ("persuasion", "words_ewma", "words_roll5"),
        ("mathconverse", "fully_correct", "helpfulness"),
    ]
    rows = [
        [
            f"{name} `{label}`, {'conversations' if whole else 'turns'}",
            *(gold_cell(name, frame, label, judge, whole, size, options.runs) for size in SIZES),
        ]
        for name, frame, (label, judge) in populations(options, cases, real_cases)
        for whole in (True, False)
    ]
    by_size("Gold labels on 30%: coverage, and median width over that of the labels alone", rows, ("ours", "width"))


def rows_and_pairs(name, frame, call, runs, usable=lambda part: part):
    """A row of coverage for each row of ``call``'s table, and for each of its pairs."""
    whole, cells = call(frame, []), {}
    levels, n_paired = whole.table.index.names, int(JOINT_SHARE * runs)
    for size in SIZES:
        results = [call(usable(part), ["run"]) for part in resamples(frame, size, runs, name)]
        for key, own in pd.concat(each.table for each in results).groupby(levels, sort=False):
            truth = whole.table.estimate[key if len(key) > 1 else key[0]]
            cells.setdefault(f"{name} {' '.join(map(str, key))} ({truth:.3g})", []).append([coverage(truth, own)])
        if whole.table.index.get_level_values(0).nunique() != 2 or levels == ["q"]:
            continue
        reference, truths = (
            whole.table.index.get_level_values(0)[0],
            whole.pairs(whole.table.index.get_level_values(0)[0]),
        )
        pairs = pd.concat(
            call(usable(part), ["run"]).pairs(reference) for part in resamples(frame, size, n_paired, name)
        )
        for _, truth in truths.iterrows():
            own = pairs[(pairs[levels[1:]] == truth[levels[1:]]).all(axis=1)]
            key = " ".join([name, "difference", *map(str, truth[levels[1:]])])
            cells.setdefault(f"{key} ({truth.difference:.2g})", []).append([coverage(truth.difference, own)])
    return [[key, *own] for key, own in cells.items()]


def auc(options):
    real_cases = [
        ("persuasion", "conv_donated", "words_ewma", "words"),
        ("persuasion", "agree_donation", "words", "novelty"),
        ("halie_dialogue", "sensibility", "words", "ttr"),
        ("mathconverse", "fully_correct", "helpfulness", "words"),
        ("casino", "small_talk", "novelty", "words_cum"),
    ]
    rows = []
    for name, frame, (label, *scores) in populations(
        options, [(each, "close", "loose") for each in ("fair", "event")], real_cases
    ):

        def call(part, by, label=label, scores=scores):
            return sma.auc(part, label, scores, by=by, groups="conv")

        def with_both_classes(part, label=label):
            return part[part.groupby("run")[label].transform("mean").between(0, 1, "neither")]

        rows += rows_and_pairs(
            f"{name} `{label}`", frame[["conv", label, *scores]].dropna(), call, options.runs, with_both_classes
        )
    by_size("AUC", rows)


def agreement(options):
    cases = [(each, f"close_{each}", f"loose_{each}") for each in ("fair", "event", "rating")]
    real_cases = [
        ("halie_dialogue", "sensibility", "fluency", "specificity"),
        ("halie_dialogue", "interestingness", "preference", "humanness"),
    ]
    rows = []
    for name, frame, (truth, *judges) in populations(options, cases, real_cases):

        def call(part, by, truth=truth, judges=judges):
            weights = "quadratic" if truth == "rating" else None
            return sma.agreement(part, judges, truth=truth, by=by, groups="conv", weights=weights)

        rows += rows_and_pairs(f"{name} `{truth}`", frame[["conv", truth, *judges]], call, options.runs // 2)
    by_size(f"Agreement ({options.runs // 2} runs)", rows)


def quantiles(options):
    cases = [("lognormal", "loose_lognormal")]
    real_cases = [
        ("halie_dialogue", "elapsed", "ttr"),
        ("persuasion", "words_cummean", "words"),
        ("conture", "words", "words_ewma"),
    ]
    rows = []
    for name, frame, scores in populations(options, cases, real_cases):

        def call(part, by):
            return sma.quantiles(part, "value", q=[0.5, 0.95], by=["score", *by], groups="conv")

        long = frame[["conv", *scores]].melt("conv", var_name="score").astype({"score": "category"})
        rows += rows_and_pairs(name, long, call, options.runs)
    by_size("Quantiles", rows)


def some_statistics(conv, x, y):
    first_rows = np.flatnonzero(np.append(True, conv[1:] != conv[:-1]))
    return {
        "mean": x.mean(),
        "median": np.median(x),
        "SD": x.std(),
        "correlation": np.corrcoef(x, y)[0, 1],
        "ratio": x.sum() / y.sum(),
        "mean of maxima": np.maximum.reduceat(x, first_rows).mean(),
    }


def bootstrap_cell(name, frame, n_groups, runs):
    def statistics(part):
        seen.append(list(some_statistics(*(part[column].to_numpy() for column in frame)).values()))
        return np.array(seen[-1])

    seen, ours, plain = [], [], []
    truth = statistics(frame)
    for part in resamples(frame, n_groups, runs, name):
        for run, own in part.groupby("run"):
            seen.clear()
            table = sma.bootstrap(own[frame.columns], statistics, groups="conv", n_boot=DRAWS, rng=run).table
            ours.append(holds(truth, table.ci_low, table.ci_high))
            plain.append(holds(truth, *np.quantile(seen[1 : DRAWS + 1], [0.025, 0.975], axis=0)))
    return [[rate(a, runs), rate(b, runs)] for a, b in zip(np.transpose(ours), np.transpose(plain), strict=True)]


def bootstrap(options):
    runs, rows = options.runs, []
    frames = {
        "unequal lengths": simulated("unequal lengths").assign(x=lambda each: each.normal + 5)[
            ["conv", "x", "loose_lognormal"]
        ]
    }
    if options.data:
        frames["conture"] = real(options.data, "conture")[["conv", "words", "rating"]].dropna()
    for name, frame in frames.items():
        cells = [bootstrap_cell(name, frame, size, runs) for size in SIZES]
        names = some_statistics(*(frame[column].to_numpy() for column in frame))
        rows += [[f"{name}, {statistic}", *own] for statistic, *own in zip(names, *cells, strict=True)]
    by_size(f"Any statistic ({runs} runs of {DRAWS} draws)", rows, ("ours", "percentile"))


def evalstats(options):
    """evalstats is given each question's mean score, and its default methods."""
    import evalstats as es

    frame, runs, rows = real(options.data, "sycon_debate"), int(EVALSTATS_SHARE * options.runs), []
    truth = frame.groupby("model").score.mean()
    for size in SIZES:
        found = {"ours": [], "evalstats": []}
        for _, own in pd.concat(resamples(frame, size, runs, "evalstats")).groupby("run"):
            board = sma.means(own, "score", by="model", groups="conv")
            found["ours"].append((board.table, board.pairs()))
            items = own.groupby(["model", "conv"], as_index=False).score.mean().rename(columns={"conv": "item"})
            peer = es.compare(es.load_from(items), factors="model", score_range=(0, 1)).to_dict()
            found["evalstats"].append(
                (pd.DataFrame.from_dict(peer["entities"], "index"), pd.DataFrame(peer["pairwise"]))
            )
        for method, results in found.items():
            tables = [table.loc[truth.index] for table, _ in results]
            covered = np.array([holds(truth, table.ci_low, table.ci_high) for table in tables])
            gaps = [holds(truth[p.a].to_numpy() - truth[p.b].to_numpy(), p.ci_low, p.ci_high).all() for _, p in results]
            widths = [np.median([each[k].ci_high - each[k].ci_low for each in results]) for k in (0, 1)]
            least = covered[:, covered.mean(axis=0).argmin()]
            rows.append(
                [
                    f"G={size}, {method}",
                    rate(covered, runs),
                    rate(least, runs),
                    f"{widths[0]:.3f}",
                    rate(gaps, runs),
                    f"{widths[1]:.3f}",
                ]
            )
    headers = ["", "means, average", "means, least", "median width", "all pairs", "median width"]
    show(f"Beside evalstats on SYCON-Bench ({runs} runs)", headers, rows)


SECTIONS = {
    each.__name__: each for each in (means, joint, bands, gold, auc, agreement, quantiles, bootstrap, evalstats)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    print(
        "# Scores: calibration tables\n\n`benchmarks/calibration_scores.py` writes this page, on "
        f"{machine()}. [Calibration of the scores](../calibration-scores.md) has the method and the findings. The "
        "tables give the coverage of 95% intervals, in percent. A row's true value is in parentheses.\n"
    )
    print(
        f"{options.runs:,} runs a cell unless a heading says otherwise, and half as many for differences. A star marks "
        f"coverage under {FLOOR}% by more than two simulation errors."
    )
    print("\n## Tables")
    for section in options.sections or [name for name in SECTIONS if options.data or name != "evalstats"]:
        SECTIONS[section](options)
