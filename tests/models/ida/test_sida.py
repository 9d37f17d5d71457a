"""Sparse IDA."""

import mudata
import numpy as np
from scipy.optimize import minimize
from support.cohorts import make_mudata, make_tables

import omicsint as oi
from omicsint.models._ida.sida_solver import shrink_rows


def test_shrink_rows_solves_constrained_program():
    targets = np.random.default_rng(0).normal(size=(12, 3))
    eigenvalues = np.array([0.9, 0.5, 0.2])
    signs = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
    gammas = shrink_rows(targets, eigenvalues, 1.5)
    for row, gamma in zip(targets, gammas, strict=True):
        bound = {"type": "ineq", "fun": lambda g, row=row: 1.5 - signs @ (row - eigenvalues * g)}
        expected = minimize(lambda g: g @ g, row / eigenvalues, constraints=bound, method="SLSQP", tol=1e-12)
        np.testing.assert_allclose(gamma, expected.x, atol=1e-5)
    assert 0 < gammas.any(axis=1).sum() < 12


def test_stored_loadings_reproduce_scores(tmp_path):
    X, y = make_tables((20, 20, 20), shift=2)
    mdata = make_mudata(X, y, age=np.arange(60.0), site=["x", "y"] * 30)
    oi.tl.sida(mdata, n_features={"rna": 5, "protein": 1}, covariates=["age", "site"], cv=2)
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    result = mudata.read_h5mu(tmp_path / "cohort.h5mu").uns["sida"]
    assert result["n_selected"].tolist() == [5, 1, 3]
    loadings = result["loadings"].query("modality == 'rna' and component == 1").set_index("feature")["loading"]
    assert set(loadings.index) < {f"g{j}" for j in range(6)}
    selected = X["rna"][list(loadings.index)]
    scores = ((selected - selected.mean()) / selected.std(ddof=0)).to_numpy() @ loadings.to_numpy()
    np.testing.assert_allclose(mdata.obsm["X_sida"][:, 0], scores, atol=0.1)
