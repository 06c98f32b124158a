"""Slow, literal versions of the statistics, sharing no code with the package."""

import numpy as np
from scipy import stats


def picks(n_groups, n_boot, seed=0):
    """The conversations in each bootstrap draw, as places among the sorted ids."""
    return np.random.default_rng(seed).integers(n_groups, size=(n_boot, n_groups))


def resamples(frame, n_boot, groups="conv", seed=0):
    rows = list(frame.reset_index(drop=True).groupby(groups).indices.values())
    return (frame.iloc[np.concatenate([rows[g] for g in draw])] for draw in picks(len(rows), n_boot, seed))


def boot_pvalue(draws):
    draws = np.asarray(draws)
    return min(1, 2 * (1 + min((~(draws > 1e-12)).sum(), (~(draws < -1e-12)).sum())) / (len(draws) + 1))


def autocorrelation(frame, column, by="conv", lag=1):
    """The mean over series of a frame in time order. Missing values are gaps."""
    each = []
    for _, series in frame.groupby(by)[column]:
        centred = series - series.mean()
        if series.count() >= 4 and series.nunique() > 1 and (centred * centred.shift(lag)).count():
            each.append((centred * centred.shift(lag)).mean() / series.var(ddof=0))
    return np.mean(each)


def ols(X, y):
    return np.linalg.lstsq(X, y, rcond=None)[0]


def cr1(X, y, groups):
    residuals, bread = y - X @ ols(X, y), np.linalg.inv(X.T @ X)
    scores = np.array([X[groups == g].T @ residuals[groups == g] for g in np.unique(groups)])
    (n, p), count = X.shape, len(scores)
    return bread @ scores.T @ scores @ bread * count / (count - 1) * (n - 1) / (n - p)


def jackknife(X, y, groups):
    changes = np.array([ols(X[groups != g], y[groups != g]) - ols(X, y) for g in np.unique(groups)])
    return changes.T @ changes * (len(changes) - 1) / len(changes)


def _cr2_vectors(X, groups, contrasts):
    """For each conversation and contrast, the vector whose product with y is the adjusted score."""
    basis, weights, columns = np.linalg.svd(X, full_matrices=False)[0], contrasts @ np.linalg.pinv(X), []
    annihilator = np.eye(len(X)) - basis[:, : np.linalg.matrix_rank(X)] @ basis[:, : np.linalg.matrix_rank(X)].T
    for g in np.unique(groups):
        rows = groups == g
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        root = vectors * np.where(values > 1e-9, values, np.inf) ** -0.5 @ vectors.T
        columns.append(weights[..., rows] @ root @ annihilator[rows])
    return np.array(columns)


def cr2(X, y, groups, contrast):
    """The error and Satterthwaite df from n × n matrices."""
    columns = _cr2_vectors(X, groups, contrast)
    gram = columns @ columns.T
    return np.linalg.norm(columns @ y), np.trace(gram) ** 2 / (gram**2).sum()


def htz_df(X, groups, contrasts):
    """The denominator df of the HTZ test, from the variance of every entry of the standardised covariance."""
    weights, q = contrasts @ np.linalg.pinv(X), len(contrasts)
    columns = _cr2_vectors(X, groups, np.linalg.solve(np.linalg.cholesky(weights @ weights.T), contrasts))
    gram = np.einsum("gsn,jtn->stgj", columns, columns, optimize=True)
    variance = sum((gram[s, s] * gram[t, t] + gram[s, t] * gram[t, s]).sum() for s in range(q) for t in range(q))
    return q * (q + 1) / variance - q + 1


def random_effects_se(X, y, groups, contrast):
    a, e = contrast @ np.linalg.pinv(X), y - X @ ols(X, y)
    parts = [groups == g for g in np.unique(groups)]
    between = max(0, (sum(e[rows].sum() ** 2 for rows in parts) - e @ e) / sum(r.sum() * (r.sum() - 1) for r in parts))
    within = max(0, e @ e / len(e) - between)
    return np.sqrt(within * a @ a + between * sum(a[rows].sum() ** 2 for rows in parts))


def t_pvalue(statistic, df):
    return 2 * stats.t.sf(abs(statistic), df)
