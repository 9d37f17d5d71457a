import inspect
import re

import mudata
import numpy as np
import pandas as pd
import pytest
import sklearn
from anndata import AnnData
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import f_classif
from support.errors import raises_input_error
from support.storage import round_trip

from omicsint import pp
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._io.mudata.extract import extract_cohort
from omicsint._io.mudata.steps import check_screen_leak, get_applied_steps, get_recorded_screen, replay_steps
from omicsint.preprocessing import CLR, BoxCox, Impute, Log, MissingnessFilter, Scale, VarianceFilter

# The tests' own copies and files make mudata warn about shared feature names, and about its dependencies.
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*var_names:UserWarning"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:mudata"),
]

SAMPLES = pd.Index([f"s{number}" for number in range(30)])
TRAIN = np.arange(30) < 20
GENES = ["TP53", "a/b", "<x>", "g3", "g4", "g5", "incomplete", "constant"]
CASES = [
    (pp.filter_missing, {"max_missing": 0.3}, MissingnessFilter(0.3)),
    (pp.filter_variance, {"k": 3}, VarianceFilter(k=3)),
    (pp.log, {"pseudocount": 2, "base": 2}, Log(2, base=2)),
    (pp.box_cox, {}, BoxCox()),
    (pp.clr, {"pseudocount": 0.5}, CLR(0.5)),
    (pp.scale, {"center": False, "max_value": 3}, Scale(center=False, max_value=3)),
    (pp.impute, {"strategy": "mean"}, Impute("mean")),
]


def make_cohort(container=np.array):
    """The protein rows are reversed and lack three samples; s4 has an empty rna row; TP53 is in both modalities."""
    rng = np.random.default_rng(0)
    rna = rng.lognormal(size=(30, 8))
    rna[::2, 0] += 5
    rna[::2, 6] = np.nan
    rna[:, 7] = 7
    rna[[3, 25], 1] = np.nan
    rna[4] = np.nan
    mods = {
        "rna": AnnData(container(rna), obs=pd.DataFrame(index=SAMPLES), var=pd.DataFrame(index=GENES)),
        "protein": pd.DataFrame(
            rng.lognormal(size=(27, 4)), index=SAMPLES[:2:-1], columns=["constant", "TP53", "p", "q"]
        ),
    }
    mods["rna"].layers["counts"] = container(rna)
    return assemble_mudata(mods, pd.DataFrame({"y": ["A", "B"] * 15, "train": TRAIN}, index=SAMPLES), label="y")


def replace_rna(mdata, rna):
    return assemble_mudata({"rna": rna.copy()}, mdata.obs[["y", "train"]], label="y")


def extract_block(mdata, mod="rna", layer=None):
    return extract_cohort(mdata, {mod: layer}).blocks[mod]


def replay_rna(new, mdata):
    trained = round_trip(get_applied_steps(mdata, "rna", None))
    return replay_steps(new, "rna", None, extract_block(new), trained)


def assert_blocks_equal(result, expected):
    assert list(result.features) == list(expected.features)
    assert_array_equal(result.is_present, expected.is_present)
    assert_allclose(result.read_dense(), expected.read_dense(), atol=1e-12)


def apply_standard_steps(mdata):
    for function in pp.log, pp.filter_missing, pp.impute, pp.filter_variance, pp.scale:
        function(mdata, mask_obs="train")
    return mdata


def apply_many_logs(mdata):
    """Make the record longer than ten steps, whose keys then sort wrongly as text."""
    for pseudocount in range(1, 8):
        pp.log(mdata, pseudocount=pseudocount)
    return mdata


def test_signatures_are_uniform_and_documented():
    for name in pp.__all__:
        function = getattr(pp, name)
        parameters = inspect.signature(function).parameters
        keywords = [key for key, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY]
        assert keywords[:4] == ["mods", "layer", "mask_obs", "copy"]
        assert set(parameters) <= set(inspect.getdoc(function).splitlines())
        assert re.findall(r"(\w+)\n-{3,}", function.__doc__) == ["Parameters", "Returns", "Examples"]


@pytest.mark.parametrize(("function", "settings", "step"), CASES)
@pytest.mark.parametrize("container", [np.array, sparse.csc_matrix])
def test_step_is_fitted_on_mask_and_applied_to_all_samples(function, settings, step, container):
    raw = make_cohort()
    mdata = make_cohort(container)
    assert function(mdata, mask_obs="train", **settings) is None
    for mod in raw.mod:
        frame = raw[mod].to_df()
        step.fit(frame[frame.index.isin(SAMPLES[TRAIN])])
        assert_allclose(mdata[mod].to_df(), step.transform(frame), atol=1e-12)
        assert list(mdata[mod].var_names) == list(step.get_feature_names_out())
    assert not extract_block(mdata).is_present[4]
    assert_blocks_equal(replay_rna(make_cohort(container), mdata), extract_block(mdata))


@pytest.mark.parametrize("name", pp.__all__)
@pytest.mark.parametrize("container", [np.array, sparse.csc_matrix])
def test_result_is_independent_of_transform_output(name, container):
    expected = getattr(pp, name)(make_cohort(container), copy=True)
    with sklearn.config_context(transform_output="pandas"):
        result = getattr(pp, name)(make_cohort(container), copy=True)
    assert type(result["rna"].X) is type(expected["rna"].X)
    assert_blocks_equal(extract_block(result), extract_block(expected))
    pd.testing.assert_frame_equal(result["rna"].var, expected["rna"].var)


def test_step_error_keeps_its_parameter():
    with raises_input_error("base", match="Modality 'rna'.*nothing was changed"):
        pp.log(make_cohort(), base=1)


def test_layers_have_separate_records_and_share_filters():
    mdata = make_cohort(sparse.csc_matrix)
    with sklearn.config_context(transform_output="pandas"):
        pp.log(mdata, layer={"rna": "counts"})
    assert type(mdata["rna"].layers["counts"]) is sparse.csc_matrix
    assert_array_equal(mdata["rna"].X.toarray(), make_cohort()["rna"].X)
    pp.filter_variance(mdata, mods="rna")
    pp.scale(mdata, mods="rna")
    assert [type(record.step) for record in get_applied_steps(mdata, "rna", None)] == [VarianceFilter, Scale]
    assert [type(record.step) for record in get_applied_steps(mdata, "rna", "counts")] == [Log, VarianceFilter]
    assert [type(record.step) for record in get_applied_steps(mdata, "protein", None)] == [Log]
    assert get_applied_steps(mdata, "covariates", None) == []


@pytest.mark.parametrize("stale", [False, True])
def test_filters_keep_annotations_with_their_features(stale):
    mdata = make_cohort()
    mdata.var["number"] = np.arange(12)
    mdata.varm["number"] = np.arange(12)[:, None]
    mdata.varp["number"] = np.diag(np.arange(12))
    mdata.obsm["table"] = pd.DataFrame({"a": range(30)}, index=SAMPLES)
    mdata["rna"].obs["batch"] = "one"
    obs = mdata.obs.copy()
    obsm = set(mdata.obsm)
    uns = dict(mdata.uns)
    rna = mdata["rna"]
    if stale:
        mdata.mod["protein"] = mdata["protein"][:, ["q", "constant", "TP53"]].copy()
    pp.filter_variance(mdata, mods="rna")
    numbers = {"rna": list(range(7)), "protein": [11, 8, 9] if stale else [8, 9, 10, 11]}
    for mod, expected in numbers.items():
        columns = np.ravel(mdata.varmap[mod])
        rows = np.flatnonzero(columns)[np.argsort(columns[columns > 0])]
        assert list(mdata.var_names[rows]) == list(mdata[mod].var_names)
        for values in mdata.var["number"].to_numpy(), mdata.varm["number"][:, 0], np.diag(mdata.varp["number"]):
            assert values[rows].tolist() == expected
    assert mdata.n_vars == sum(map(len, numbers.values()))
    pd.testing.assert_frame_equal(mdata.obs, obs)
    assert (set(mdata.obsm), mdata.uns) == (obsm, uns)
    assert mdata["rna"] is rna
    assert rna.layers["counts"].shape == (30, 7)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_filtered_data_can_be_sliced_copied_and_updated(k):
    mdata = make_cohort()
    pp.filter_variance(mdata, k=k)
    expected = extract_block(mdata, "protein")
    assert_blocks_equal(extract_block(mdata[:, mdata.varm["protein"]], "protein"), expected)
    assert_blocks_equal(extract_block(mdata.copy(), "protein"), expected)
    mdata.update()
    assert mdata.n_vars == 2 * k


def test_filter_accepts_renamed_features():
    mdata = make_cohort()
    mdata["rna"].var_names = [f"new {name}" for name in GENES]
    pp.filter_variance(mdata)
    assert sorted(mdata.var_names) == sorted([*mdata["rna"].var_names, *mdata["protein"].var_names])
    assert "new constant" not in mdata.var_names


def test_nothing_changes_if_a_modality_fails():
    mdata = make_cohort()
    mdata["protein"].X = mdata["protein"].X.copy()
    mdata["protein"].X[0, 2] = -1
    with pytest.raises(ValueError, match=r"Modality 'protein'.*-1 in feature 'p'"):
        pp.log(mdata, mask_obs="train")
    with pytest.raises(ValueError, match="Modality 'protein' has no sample"):
        pp.scale(mdata, mask_obs=np.arange(30) < 3)
    mdata["protein"].X[:] = 1
    with pytest.raises(ValueError, match=r"Modality 'protein'.*every feature"):
        pp.filter_variance(mdata)
    assert_blocks_equal(extract_block(mdata), extract_block(make_cohort()))
    assert not mdata["rna"].uns


@pytest.mark.parametrize("function", [pp.scale, pp.filter_variance, pp.anova_screen])
def test_copies_and_views_do_not_modify_original(function):
    mdata = make_cohort()
    assert function(mdata, copy=True)["rna"].uns
    with pytest.raises(ValueError, match="is a view"):
        function(mdata[TRAIN])
    assert function(mdata[TRAIN], copy=True).n_obs == 20
    with_views = assemble_mudata({"rna": mdata["rna"][:20]}, mdata.obs, label="y")
    function(with_views)
    assert with_views["rna"].uns
    assert_blocks_equal(extract_block(mdata), extract_block(make_cohort()))
    assert not mdata["rna"].uns
    assert mdata["rna"].var.empty


def test_backed_data_can_only_be_screened(tmp_path):
    make_cohort().write_h5mu(tmp_path / "cohort.h5mu")
    backed = mudata.read_h5mu(tmp_path / "cohort.h5mu", backed="r")
    with raises_input_error("mdata", match="backed by a file"):
        pp.log(backed)
    pp.anova_screen(backed)
    assert backed["rna"].var.loc["TP53", "anova_selected"]
    backed.file.close()


@pytest.mark.filterwarnings("ignore:.*[zZ]arr")
@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_records_are_preserved_by_round_trip(suffix, tmp_path):
    mdata = apply_standard_steps(apply_many_logs(make_cohort()))
    pp.anova_screen(mdata, k=2)
    getattr(mdata, f"write_{suffix}")(tmp_path / f"cohort.{suffix}")
    loaded = getattr(mudata, f"read_{suffix}")(tmp_path / f"cohort.{suffix}")
    assert get_applied_steps(loaded, "rna", None) == get_applied_steps(mdata, "rna", None)
    assert_blocks_equal(replay_rna(make_cohort(), loaded), extract_block(mdata))
    assert get_recorded_screen(loaded, "rna").k == 2


def test_replay_matches_features_by_name():
    mdata = apply_standard_steps(make_cohort())
    raw = make_cohort()
    new = replace_rna(raw, raw["rna"][["s25"], GENES[5::-1]])
    assert_blocks_equal(replay_rna(new, mdata), extract_block(mdata).take(np.array([25])))
    with pytest.raises(ValueError, match="'rna' lacks the features 'g3'"):
        replay_rna(replace_rna(raw, raw["rna"][:, raw["rna"].var_names != "g3"]), mdata)


def test_replay_skips_applied_steps():
    mdata = apply_standard_steps(make_cohort())
    test_data = mdata[~TRAIN].copy()
    assert_blocks_equal(replay_rna(test_data, mdata), extract_block(test_data))
    partial = replace_rna(mdata, make_cohort()["rna"][:, ::-1])
    pp.filter_variance(partial)
    pp.log(partial)
    assert_blocks_equal(replay_rna(partial, mdata), extract_block(mdata))


def test_replay_rejects_different_steps():
    mdata = apply_standard_steps(make_cohort())
    refitted = make_cohort()
    other_log = make_cohort()
    extended = apply_standard_steps(make_cohort())
    for function in pp.log, pp.impute, pp.scale:
        function(refitted, mask_obs=~TRAIN)
    pp.log(other_log, base=2)
    pp.scale(extended)
    for new, trained in (refitted, mdata), (other_log, mdata), (extended, mdata), (mdata, make_cohort()):
        with pytest.raises(ValueError, match=r"Pass the new samples raw.*replay=False"):
            replay_rna(new, trained)


def test_replay_applies_manual_feature_subsets():
    mdata = make_cohort()
    raw = make_cohort()
    pp.scale(mdata)
    mdata = replace_rna(mdata, mdata["rna"][:, ["g5", "a/b", "TP53"]])
    pp.impute(mdata)
    mdata = replace_rna(mdata, mdata["rna"][:, ["TP53", "a/b"]])
    assert_blocks_equal(replay_rna(replace_rna(raw, raw["rna"][:, :2]), mdata), extract_block(mdata))


def test_replay_requires_every_input_feature_of_clr():
    mdata = make_cohort()
    raw = make_cohort()
    pp.filter_missing(mdata)
    pp.clr(mdata)
    pp.filter_variance(mdata, k=2)
    assert_blocks_equal(
        replay_rna(replace_rna(raw, raw["rna"][:, raw["rna"].var_names != "incomplete"]), mdata), extract_block(mdata)
    )
    with pytest.raises(ValueError, match=r"'constant', which CLR\(\) read"):
        replay_rna(replace_rna(raw, raw["rna"][:, :7]), mdata)


def test_replay_rejects_features_renamed_after_a_step():
    mdata = apply_standard_steps(make_cohort())
    new = make_cohort()
    for adata in mdata["rna"], new["rna"]:
        adata.var_names = adata.var_names.str.replace("TP53", "p53")
    assert_blocks_equal(replay_rna(mdata, mdata), extract_block(mdata))
    with pytest.raises(ValueError, match="'p53' were added or renamed"):
        replay_rna(new, mdata)


def test_replay_marks_all_nan_rows_as_absent():
    mdata = make_cohort()
    new = make_cohort()
    pp.filter_variance(mdata)
    pp.impute(mdata)
    new["rna"].X[0, :7] = np.nan
    assert np.flatnonzero(~replay_rna(new, mdata).is_present).tolist() == [0, 4]
    new["rna"].X[:] = np.nan
    result = replay_rna(new, mdata)
    assert result.read_dense().shape == mdata["rna"].shape
    assert not result.is_present.any()


def test_replay_locates_invalid_entry():
    new = make_cohort()
    new["rna"].X[0, 3] = -1
    with pytest.raises(ValueError, match=r"'rna'.*feature 'g3'.*replay=False"):
        replay_rna(new, apply_standard_steps(make_cohort()))


def test_screen_reads_only_the_mask_and_removes_nothing():
    mdata = make_cohort()
    mdata.obs.loc["s7", "y"] = np.nan
    pp.anova_screen(mdata, mods="protein", mask_obs="train", k=2)
    samples = SAMPLES[3:20].drop("s7")
    expected = f_classif(mdata["protein"][samples].to_df(), mdata.obs.loc[samples, "y"])
    assert_allclose(mdata["protein"].var[["anova_f", "anova_p_value"]].T, expected)
    assert mdata["protein"].var["anova_selected"].sum() == 2
    assert_blocks_equal(extract_block(mdata, "protein"), extract_block(make_cohort(), "protein"))
    assert vars(get_recorded_screen(mdata, "protein")) == {"p_value": 0.05, "k": 2}
    assert get_recorded_screen(mdata, "rna") is None


@pytest.mark.parametrize(("values", "message"), [(np.linspace(0, 1, 30), "continuous"), ("A", "only the class 'A'")])
def test_screen_rejects_labels_that_are_not_classes(values, message):
    mdata = make_cohort()
    mdata.obs["other"] = values
    with raises_input_error("label", match=message):
        pp.anova_screen(mdata, "other")
    assert mdata["rna"].var.empty


def make_manually_screened_cohort(**settings):
    mdata = make_cohort()
    pp.anova_screen(mdata, k=3, **settings)
    return replace_rna(mdata, mdata["rna"][:, mdata["rna"].var["anova_selected"]])


@pytest.mark.parametrize(
    "later_step", [lambda mdata: None, pp.filter_variance, lambda mdata: pp.anova_screen(mdata, mask_obs="train")]
)
def test_features_selected_with_test_labels_are_rejected(later_step):
    mdata = make_manually_screened_cohort()
    later_step(mdata)
    with pytest.raises(ValueError, match=r"'s0'.*would leak.*Go back"):
        check_screen_leak(mdata, "rna")


def test_features_selected_with_training_labels_are_rejected():
    mdata = make_manually_screened_cohort()
    for subset in mdata[TRAIN], make_manually_screened_cohort(mask_obs="train"):
        with pytest.raises(ValueError, match="inner folds"):
            check_screen_leak(subset, "rna")


def test_leak_check_accepts_filters_reordering_and_deleted_record():
    filtered = make_cohort()
    reordered = make_cohort()
    cleared = make_manually_screened_cohort()
    pp.anova_screen(filtered)
    pp.filter_variance(filtered, k=2)
    pp.anova_screen(reordered)
    del cleared["rna"].uns["omicsint_screen"]
    reordered = replace_rna(reordered, reordered["rna"][:, ::-1])
    for mdata in make_cohort(), filtered, reordered, cleared:
        assert check_screen_leak(mdata, "rna") is None
