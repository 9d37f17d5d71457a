"""Results and models through h5mu, zarr and model files."""

import io
import json
import sys
import zipfile
from itertools import chain
from pathlib import Path

import mudata
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support.cohorts import PAPER, QUICK, make_mudata, make_tables
from support.estimators import SMALL_ESTIMATORS

import omicsint as oi
from omicsint._io.model_file import deserialize_model, serialize_model
from omicsint._io.serialization import compute_digest
from omicsint._storable import CLASSES_BY_TAG, get_field_names

SPECIAL_NAMES = ["<script>x</script>", "=1+1", "$a$", "a/b", "né:1", "g5"]
SETTINGS = {
    "default": {**QUICK, "covariates": "site", "class_weight": {"a/b": 2}},
    "svm": {**QUICK, "head": "svm", "preprocess": {"rna": [oi.preprocessing.Scale(), oi.preprocessing.AnovaScreen()]}},
    "paper": {**PAPER, "hidden": {"rna": (8, 4), "protein": (4,)}},
}


def fit_mudata(name="paper"):
    X, y = make_tables(sizes=(14, 14, 14))
    X["protein"] = X["protein"].set_axis(SPECIAL_NAMES, axis=1)[3:]
    mdata = make_mudata(X, y.map({"A": "a/b", "B": "=1+1", "C": "né"}), site=["x/y", "z"] * 21)
    oi.tl.deep_ida(mdata, mask_obs="train", **SETTINGS[name])
    return mdata


def assert_nested_equal(left, right):
    if isinstance(left, dict):
        assert left.keys() == right.keys()
        for key in left:
            assert_nested_equal(left[key], right[key])
    else:
        np.testing.assert_array_equal(left, right)


def write_and_read(mdata, kind, directory):
    getattr(mdata, f"write_{kind}")(directory / f"cohort.{kind}")
    return getattr(mudata, f"read_{kind}")(directory / f"cohort.{kind}")


@pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")
@pytest.mark.parametrize("kind", ["h5mu", "zarr"])
@pytest.mark.parametrize("name", SETTINGS)
def test_results_survive_files(name, kind, tmp_path):
    mdata = fit_mudata(name)
    oi.tl.predict(mdata, oi.get.model(mdata))
    restored = write_and_read(mdata, kind, tmp_path)
    for key in "deep_ida", "predict":
        assert_nested_equal(mdata.uns[key], restored.uns[key])
        pd.testing.assert_frame_equal(oi.get.predictions(restored, key), oi.get.predictions(mdata, key))
    model = oi.get.model(restored, "deep_ida")
    oi.tl.predict(restored, model)
    np.testing.assert_allclose(restored.obsm["predict_proba"], mdata.obsm["deep_ida_proba"], rtol=1e-12)
    assert model.schemas_["protein"].features.tolist() == SPECIAL_NAMES


@pytest.mark.parametrize("dtype", [bool, int, float, "boolean", "Int64"])
def test_non_text_labels_survive_files(dtype, tmp_path):
    mdata = make_mudata()
    mdata.obs["sick"] = (mdata.obs["label"] == "B").astype(dtype)
    oi.tl.ida(mdata, "sick", cv=2, scaling="standard")
    restored = write_and_read(mdata, "h5mu", tmp_path)
    oi.tl.predict(restored, oi.get.model(restored))
    assert restored.obs["predict_pred"].tolist() == restored.obs["ida_pred"].tolist() == mdata.obs["ida_pred"].tolist()
    assert (restored.obs["ida_pred"].to_numpy() == restored.obs["sick"].to_numpy()).mean() > 0.9
    assert restored.uns["ida"]["positive"] == 1


@pytest.mark.parametrize("name", SETTINGS)
def test_a_model_file_holds_the_whole_model(name, tmp_path):
    mdata = fit_mudata(name)
    oi.save_model(oi.get.model(mdata), tmp_path / "model.omicsint")
    assert [path.name for path in tmp_path.iterdir()] == ["model.omicsint"]
    assert_nested_equal(serialize_model(oi.load_model(tmp_path / "model.omicsint")), mdata.uns["deep_ida"]["model"])
    assert '"s13"' not in mdata.uns["deep_ida"]["model"]["structure"]


@pytest.fixture(scope="module")
def state():
    return fit_mudata().uns["deep_ida"]["model"]


def write_state(path, state, save=np.savez):
    """Write a valid archive, whatever the state holds."""
    texts = {key: np.frombuffer(value.encode(), np.uint8) for key, value in state.items() if isinstance(value, str)}
    with path.open("wb") as file:
        save(file, format=state["format"], **texts, **state["arrays"])
    return path


def replace_arrays(state, change):
    """Replace the first two matrices of one size by what `change` makes of them; None removes one."""
    large = [(key, array) for key, array in state["arrays"].items() if array.dtype.kind == "f" and array.size == 6]
    (a, first), (b, second) = large[:2]
    arrays = state["arrays"] | dict(zip((a, b), change(first, second), strict=True))
    return state | {"arrays": {key: array for key, array in arrays.items() if array is not None}}


def replace_text(state, old, new):
    assert old in state["structure"]
    return state | {"structure": state["structure"].replace(old, new, 1)}


ALTERATIONS = {
    "a feature's name": lambda state: replace_text(state, '"g1"', '"g99"'),
    "a class": lambda state: replace_text(state, '"a/b"', '"a/c"'),
    "a field's name": lambda state: replace_text(state, '"priors_"', '"prior"'),
    "swapped arrays": lambda state: replace_arrays(state, lambda a, b: (b, a)),
    "a shorter array": lambda state: replace_arrays(state, lambda a, b: (a[1:], b)),
    "one bit of a value": lambda state: replace_arrays(state, lambda a, b: (np.r_[np.nextafter(a[:1], 9), a[1:]], b)),
    "an array's type": lambda state: replace_arrays(state, lambda a, b: (a.view(f"i{a.itemsize}"), b)),
    "a missing array": lambda state: replace_arrays(state, lambda a, b: (None, b)),
    "no digest": lambda state: {key: value for key, value in state.items() if key != "digest"},
    "no structure": lambda state: {key: value for key, value in state.items() if key != "structure"},
    "an older format": lambda state: state | {"format": 0},
}


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_model_is_refused_in_a_file_and_in_uns(name, state, tmp_path):
    assert oi.load_model(write_state(tmp_path / "model.omicsint", state)).mods_ == ["rna", "protein"]
    with pytest.raises(ValueError, match=r"model.omicsint' is damaged, or was changed"):
        oi.load_model(write_state(tmp_path / "model.omicsint", altered := ALTERATIONS[name](state)))
    mdata = make_mudata()
    mdata.uns["fit"] = {"model": altered, "versions": {"omicsint": "0.1.1"}}
    with pytest.raises(ValueError, match=r"`uns\['fit'\]` is damaged, or was changed"):
        oi.get.model(mdata)


def test_an_altered_fusion_is_refused():
    oi.tl.fuse_kernels(mdata := make_mudata(), key_added="fused")
    mdata.uns["fused"]["recipe"] = replace_text(mdata.uns["fused"]["recipe"], "true", "false")
    with pytest.raises(ValueError, match="The fusion 'fused' is damaged"):
        oi.tl.kernel_pca(mdata)


def test_the_digest_does_not_depend_on_byte_order(state):
    swapped = {key: array.astype(array.dtype.newbyteorder(">")) for key, array in state["arrays"].items()}
    assert compute_digest(state | {"arrays": swapped}) == state["digest"]


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ValueError, match=r"has format 99.*Upgrade"):
        oi.load_model(write_state(tmp_path / "model.omicsint", {"format": 99, "arrays": {}}))


def test_truncation_or_bit_flip_is_refused_or_has_no_effect(state, tmp_path):
    content = write_state(path := tmp_path / "model.omicsint", state).read_bytes()
    rng = np.random.default_rng(0)
    for length in 0, len(content) - 1, *rng.integers(len(content), size=20):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="damaged, or is not a model file"):
            oi.load_model(path)
    outcomes = set()
    for offset in rng.integers(len(content), size=150):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1 << rng.integers(8)]) + content[offset + 1 :])
        try:
            outcomes.add(serialize_model(oi.load_model(path))["digest"])
        except ValueError as error:
            outcomes.add(str(error).split()[2].strip(","))
    assert outcomes == {"damaged", state["digest"]}  # The dates and permissions in an archive mean nothing.


ARRAY = {"array": "0", "shape": [-1]}


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (json.dumps({"class": "this.s", "fields": {}}), "damaged"),
        (json.dumps({"class": "Path", "fields": {}}), "damaged"),
        (json.dumps({"list": [ARRAY, ARRAY]}), "damaged"),
        ("[" * 10**6, "damaged"),
        (json.dumps(ARRAY), "holds no model"),
    ],
    ids=["a module", "a foreign class", "a repeated array", "deep nesting", "no model"],
)
def test_valid_digest_does_not_admit_unregistered_content(structure, message, tmp_path):
    state = {"format": 1, "structure": structure, "arrays": {"0": np.ones(3)}}
    with pytest.raises(ValueError, match=message):
        oi.load_model(write_state(tmp_path / "model.omicsint", state | {"digest": compute_digest(state)}))
    assert "this" not in sys.modules


def test_a_pickle_is_never_opened(state, tmp_path):
    class FileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "opened",)

    with pytest.raises(ValueError, match="damaged"):
        oi.load_model(write_state(tmp_path / "model.omicsint", state | {"arrays": {"0": np.array([FileCreator()])}}))
    assert not (tmp_path / "opened").exists()


def test_a_file_that_would_expand_is_refused(state, tmp_path):
    with pytest.raises(ValueError, match="it is compressed"):
        oi.load_model(write_state(path := tmp_path / "model.omicsint", state, np.savez_compressed))
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    )
    for claim, message in (len(header.getvalue()), "cannot reshape"), (10**15, "more than its size"):
        with zipfile.ZipFile(write_state(path, state), "a") as archive:
            archive.writestr("999.npy", header.getvalue())
            archive.getinfo("999.npy").file_size = claim
        with pytest.raises(ValueError, match=f"damaged.*{message}"):
            oi.load_model(path)


def test_storable_classes_match_the_committed_list():
    """A change to this list changes the format, and needs a migration."""
    classes = {tag: cls for tag, cls in CLASSES_BY_TAG.items() if cls.__module__.startswith("omicsint.")}
    fields = {tag: sorted(chain(*get_field_names(cls))) for tag, cls in classes.items()}
    assert fields == json.loads(Path(__file__).with_name("format_2.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", SMALL_ESTIMATORS)
def test_every_fitted_attribute_is_stored(name):
    model = clone(SMALL_ESTIMATORS[name]).fit(*make_tables(sizes=(12, 12)))
    restored = deserialize_model(serialize_model(model), "The model", "")
    assert vars(model).keys() - vars(restored).keys() <= {"ranking_", "feature_names_in_"}
    assert "feature_names_in_" not in vars(restored)


def test_state_records_its_format_kind_and_outcome(state):
    root = json.loads(state["structure"])
    assert (state["format"], root["kind"], root["outcome"]) == (2, "model", "classes")


FIELD_CHANGES = {
    "unknown attribute": (lambda root: root["value"]["fields"].update(extra_=1), r"DeepIDA has the unknown.*extra_"),
    "missing attribute": (lambda root: root["value"]["fields"].pop("priors_"), r"DeepIDA lacks.*priors_"),
    "missing parameter": (lambda root: root["value"]["fields"].pop("cv"), r"DeepIDA lacks.*cv"),
    "nested field": (
        lambda root: root["value"]["fields"]["fingerprints_"]["fields"].pop("checksums"),
        r"TrainingFingerprints lacks.*checksums",
    ),
    "other kind": (lambda root: root.update(kind="step"), "holds no model"),
}


@pytest.mark.parametrize(("change", "message"), FIELD_CHANGES.values(), ids=FIELD_CHANGES)
def test_unknown_or_missing_field_is_refused_despite_a_valid_digest(change, message, state):
    root = json.loads(state["structure"])
    change(root)
    changed = state | {"structure": json.dumps(root)}
    with pytest.raises(oi.InputError, match=message):
        deserialize_model(changed | {"digest": compute_digest(changed)}, "The model", "")
