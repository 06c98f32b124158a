"""Weighted CR2 from n × n matrices, and panels to try it on. Nothing here shares code with the package."""

import numpy as np
import pandas as pd


def panel(n_groups=25, length=12, n_items=15, rng=0):
    """Unbalanced conversations with nested speakers and halves, crossed turns and items, and uneven weights."""
    generator = np.random.default_rng(rng)
    lengths = generator.integers(max(length // 2, 1), length + 1, n_groups)
    conv = np.repeat(np.arange(n_groups), lengths)
    n, turn = len(conv), np.concatenate([np.arange(each) for each in lengths])
    item = generator.integers(n_items, size=n)
    x = generator.normal(size=n) + 0.1 * turn + generator.normal(size=n_groups)[conv]
    z = 1.0 * (generator.random(n) < 0.4)
    y = (
        0.3 * x
        + generator.normal(size=n_groups)[conv]
        + generator.normal(size=n_items)[item]
        + generator.normal(size=n)
    )
    columns = {"conv": conv, "turn": turn, "item": item, "x": x, "z": z, "y": y, "w": generator.lognormal(0, 1, n)}
    columns |= {"speaker": 2 * conv + turn % 2, "half": 2 * conv + (turn > 3), "site": conv % 5}
    return pd.DataFrame(columns).assign(count=generator.poisson(np.exp(0.5 + 0.3 * y)))


def with_dummies(data, columns, factors):
    dummies = [pd.get_dummies(data[name], dtype=float) for name in factors] or [np.ones((len(data), 1))]
    return np.hstack([data[columns], *dummies])


def cr2(X, y, weights, groups, q):
    """The first q coefficients' errors and Satterthwaite df, and the df η of their HTZ test."""
    root = np.sqrt(weights)
    estimator = np.linalg.pinv(X * root[:, None], rcond=1e-11) * root
    annihilator, vectors = np.eye(len(X)) - X @ estimator, []
    for g in np.unique(groups):
        rows = groups == g
        values, directions = np.linalg.eigh(annihilator[rows] @ annihilator[rows].T)
        adjustment = directions * np.where(values > 1e-10, values, np.inf) ** -0.5 @ directions.T
        vectors.append(estimator[:q, rows] @ adjustment @ annihilator[rows])
    vectors = np.array(vectors)
    errors = np.linalg.norm(vectors @ y, axis=0)
    own = np.einsum("gsn,jsn->sgj", vectors, vectors)
    df = np.einsum("sgg->s", own) ** 2 / (own**2).sum(axis=(1, 2))
    standardised = np.linalg.solve(np.linalg.cholesky(np.einsum("gsn,gtn->st", vectors, vectors)), vectors)
    gram = np.einsum("gsn,jtn->gjst", standardised, standardised, optimize=True)
    return errors, df, q * (q + 1) / (np.einsum("gjst,gjts->", gram, gram) + (np.einsum("gjss->gj", gram) ** 2).sum())
