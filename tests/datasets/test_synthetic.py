import numpy as np
import pytest
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support.errors import raises_input_error

from omicsint import datasets
from omicsint._io.mudata.columns import get_recorded_column
from omicsint.datasets import _synthetic

SIMULATIONS = [datasets.simulate_linear, datasets.simulate_nonlinear]


@pytest.mark.parametrize("simulate", SIMULATIONS)
def test_simulation_has_documented_layout(simulate):
    mdata = simulate(63, n_features=200, n_test=21)
    assert list(mdata.mod) == ["mod1", "mod2"]
    assert get_recorded_column(mdata, "label") == "label"
    assert mdata.obs["train"].tolist() == [True] * 63 + [False] * 21
    assert np.count_nonzero(np.diff(mdata.obs["label"].cat.codes)) > 20
    for mod in mdata.mod.values():
        assert (mod.shape, mod.X.dtype) == ((84, 200), np.float32)
        assert mod.var["signal"].tolist() == [True] * 20 + [False] * 180


@pytest.mark.parametrize("simulate", SIMULATIONS)
def test_training_values_depend_only_on_random_state(simulate):
    def simulate_training_values(**arguments):
        return simulate(30, n_features=25, **arguments)["mod2"].X[:30]

    np.testing.assert_array_equal(simulate_training_values(), simulate_training_values(n_test=50))
    assert not np.array_equal(simulate_training_values(), simulate_training_values(random_state=1))


@pytest.mark.parametrize(("setting", "expected"), [(1, 0.195), (2, 0.174)])
def test_linear_bayes_error_matches_paper(setting, expected):
    errors = []
    for seed in range(20):
        mdata = datasets.simulate_linear(3000, n_features=20, setting=setting, random_state=seed)
        errors.append(np.mean(mdata.obsm["bayes_proba"].argmax(axis=1) != mdata.obs["label"].cat.codes))
    assert np.mean(errors) == pytest.approx(expected, abs=0.01)


def test_linear_population_has_documented_covariance():
    mdata = datasets.simulate_linear(30_000, n_features=22, n_test=500)
    x = np.hstack([mod.X for mod in mdata.mod.values()])
    y = mdata.obs["label"].to_numpy()
    lda = LinearDiscriminantAnalysis(store_covariance=True).fit(x[:30_000], y[:30_000])
    assert np.abs(lda.predict_proba(x[30_000:]) - mdata.obsm["bayes_proba"][30_000:]).mean() < 0.02

    within = np.eye(22)
    within[:10, :10] = within[10:20, 10:20] = 0.8 + 0.2 * np.eye(10)
    np.testing.assert_allclose(lda.covariance_[:22, :22], within, atol=0.04)
    whiten = np.linalg.inv(np.linalg.cholesky(within))
    correlations = np.linalg.svdvals(whiten @ lda.covariance_[:22, 22:] @ whiten.T)
    np.testing.assert_allclose(correlations[:2], [0.4, 0.2], atol=0.03)


def test_linear_feature_counts_are_matched_by_name():
    mdata = datasets.simulate_linear(6, n_features={"mod3": 20, "mod1": 100_000, "mod2": 30}, setting=2)
    assert [(name, mod.n_vars) for name, mod in mdata.mod.items()] == [("mod1", 100_000), ("mod2", 30), ("mod3", 20)]


def test_nonlinear_population_follows_spiral():
    mdata = datasets.simulate_nonlinear(n_test=7)
    train = mdata.obs["train"].to_numpy()
    label = mdata.obs["label"].to_numpy()
    x = mdata["mod1"].X
    assert mdata.obs["label"][train].value_counts().to_dict() == {"A": 200, "B": 150}
    assert x[:, 50:].std() == pytest.approx(0.2, abs=0.005)
    # The spiral's radius is exp(0.15θ), and class B has θ from 2/7 to 5/7 of 3π, plus 0.25 on average.
    position = (np.log(np.hypot(x[:, :5].mean(axis=1), x[:, 5:50].mean(axis=1))) / 0.15 - 0.25) / (3 * np.pi)
    assert np.mean((np.abs(position - 0.5) < 1.5 / 7) == (label == "B")) > 0.85
    # Scaled by their own norms, seven test samples would have a mean of 0.75.
    assert mdata["mod2"].X[~train].mean() == pytest.approx(mdata["mod2"].X[train].mean(), abs=0.02)


@pytest.mark.parametrize(
    ("simulate", "arguments", "message"),
    [
        (datasets.simulate_linear, {"setting": 3}, "`setting` is 3"),
        (datasets.simulate_linear, {"n_features": 19}, "`n_features` is 19.*at least 20"),
        (datasets.simulate_linear, {"n_features": {"mod1": 20, "rna": 20}}, "'rna'.*'mod2'"),
        (datasets.simulate_linear, {"n_samples": 10.5}, "`n_samples` is 10.5"),
        (datasets.simulate_nonlinear, {"n_test": -1}, "`n_test` is -1"),
    ],
)
def test_invalid_simulation_argument_is_named(simulate, arguments, message):
    with raises_input_error(next(iter(arguments)), match=message):
        simulate(**arguments)


def test_rotation_agrees_with_scipy():
    rng = np.random.default_rng(0)
    images = rng.random((150, 9, 12), dtype=np.float32)
    angles = rng.uniform(-0.8, 0.8, 150)
    expected = [
        ndimage.rotate(image, np.degrees(angle), reshape=False, order=1, mode="grid-constant")
        for image, angle in zip(images, angles, strict=True)
    ]
    np.testing.assert_allclose(_synthetic._rotate_images(images, angles), expected, atol=1e-5)


def test_mnist_pairs_share_class_and_split():
    # Image i is non-zero only at pixel i, and noise is below 1, so the maximum identifies the paired image.
    images = 255 * np.eye(64, dtype=np.uint8)
    labels = np.arange(64) % 4
    train = np.arange(64) < 40
    mdata = datasets.noisy_mnist(images, labels, train=train)
    paired_indices = mdata["noisy"].X.argmax(axis=1)
    np.testing.assert_array_equal(labels[paired_indices], labels)
    np.testing.assert_array_equal(train[paired_indices], train)
    assert np.mean(paired_indices != np.arange(64)) > 0.5
    assert mdata["noisy"].X.max() == 1
    assert mdata["noisy"].X.mean() == pytest.approx(0.5, abs=0.03)
    assert 0.5 < mdata["rotated"].X.max() <= 1
    assert mdata.obs["label"].tolist() == [str(label) for label in labels]
    assert mdata.obs["train"].tolist() == train.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": np.zeros((2, 5))}, "`images` has shape"),
        ({"images": np.full((2, 4), -1)}, "`images` has values"),
        ({"images": np.full((2, 4), np.nan)}, "`images` has values"),
        ({"labels": [1]}, "`labels` has shape"),
        ({"train": [0, 1]}, "`train` has.*boolean"),
    ],
)
def test_invalid_mnist_argument_is_named(arguments, message):
    with raises_input_error(next(iter(arguments)), match=message):
        datasets.noisy_mnist(**{"images": np.zeros((2, 4)), "labels": [0, 1], **arguments})
