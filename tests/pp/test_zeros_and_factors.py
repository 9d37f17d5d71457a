"""Steps neither make data of zeros that are none, nor hide a scale factor that follows the label."""

import mudata
import numpy as np
import pytest
from scipy import sparse
from support.assays import simulate_assay
from support.cohorts import make_mudata
from support.estimators import LINEAR_IDA

import omicsint as oi

STEPS = ("log", "scale", "impute", "box_cox", "clr", "normalize")


def fit_model(mdata):
    oi.tl.fit(mdata, model=LINEAR_IDA, key_added="ida", progress=False)
    return oi.get.model(mdata)


@pytest.mark.parametrize("step", STEPS)
def test_zero_coded_intensities_give_the_result_of_missing_ones(step, rng):
    table, labels, _ = simulate_assay("log_intensities", n_changed=10, depth_ratio=1)
    is_missing = rng.random(table.shape) < 0.15
    expected, actual, raw = (make_mudata({"m": table.mask(is_missing, code)}, labels) for code in (np.nan, 0, 0))
    for mdata in expected, actual:
        getattr(oi.pp, step)(mdata)
    np.testing.assert_array_equal(actual["m"].X, expected["m"].X)
    oi.tl.predict(raw, fit_model(actual))
    np.testing.assert_allclose(raw.obsm["predict_proba"], actual.obsm["ida_proba"], atol=1e-6)


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("assay", ["counts", "intensities"])
@pytest.mark.parametrize("step", STEPS)
def test_failed_run_stays_all_zero_and_is_not_learned_from(step, assay, to_matrix):
    table, labels, _ = simulate_assay(assay, depth_ratio=1)
    expected = make_mudata({"m": table[1:]}, labels[1:])
    table.iloc[0] = 0
    actual = make_mudata({"m": table}, labels)
    actual["m"].X = to_matrix(actual["m"].X)
    for mdata in expected, actual:
        getattr(oi.pp, step)(mdata)
    values = actual["m"].to_df().to_numpy()
    assert not values[0].any()
    np.testing.assert_allclose(values[1:], expected["m"].X, atol=1e-9)


def test_failed_new_run_lacks_the_modality_after_replay():
    table, labels, _ = simulate_assay("counts", depth_ratio=1)
    mdata = make_mudata({"m": table}, labels)
    oi.pp.scale(mdata)
    new = make_mudata({"m": table[:2].mul([0, 1], axis=0)}, labels[:2])
    with pytest.warns(UserWarning, match="all zero in 1 sample|none of the model's modalities"):
        oi.tl.predict(new, fit_model(mdata))
    assert new.obs["predict_pred_m"].isna().tolist()[0]
    assert np.asarray(new.obsm["predict_set"])[0].all()


@pytest.mark.parametrize(
    "apply_steps",
    [
        oi.pp.scale,
        oi.pp.box_cox,
        lambda mdata: oi.pp.filter_variance(mdata, k=50),
        lambda mdata: (oi.pp.log(mdata), oi.pp.scale(mdata)),
    ],
)
@pytest.mark.parametrize("assay", ["counts", "intensities"])
def test_hidden_scale_factor_is_refused_only_if_it_follows_the_label(apply_steps, assay, tmp_path):
    table, labels, _ = simulate_assay(assay)
    mdata, normalized = (make_mudata({"m": table}, labels) for _ in range(2))
    apply_steps(mdata)
    mdata.write_h5mu(tmp_path / "cohort.h5mu")
    with pytest.raises(oi.InputError, match="depth or loading follows the label"):
        fit_model(mudata.read_h5mu(tmp_path / "cohort.h5mu"))
    oi.tl.audit(mdata, verbose=False)
    assert "depth" in oi.get.audit(mdata).query("severity == 'error'")["check"].tolist()

    oi.pp.normalize(mdata, scale=None)
    fit_model(mdata)
    assert any("was turned off" in note for note in mdata.uns["ida"]["notes"])
    oi.pp.normalize(normalized)
    balanced = make_mudata({"m": simulate_assay(assay, depth_ratio=1)[0]}, labels)
    for accepted in normalized, balanced:
        apply_steps(accepted)
        assert fit_model(accepted).n_samples_ == 80
