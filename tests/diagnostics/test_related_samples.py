"""Detection of replicates from the values and from the names."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.cohorts import make_dataset

from omicsint._data.inputs import as_cohort
from omicsint._diagnostics.related_samples import find_near_copies, find_relatives, merge_near_copies

PAIRS = np.arange(80) // 2


def draw_replicates(rng, specimens, n_features=300, noise=0.7):
    shared = rng.normal(size=(specimens.max() + 1, n_features))[specimens]
    return shared + noise * rng.normal(size=shared.shape)


def assert_same_partition(codes, expected):
    np.testing.assert_array_equal(pd.factorize(codes)[0], pd.factorize(expected)[0])


@pytest.mark.parametrize(
    ("sizes", "n_features", "noise"),
    [
        ([2] * 40, 300, 0.7),
        ([2] * 40, 3000, 1.5),
        ([2] * 40, 15, 0.05),
        ([3] * 8, 300, 0.7),
        ([4] * 8, 300, 0.7),
        ([8] * 20, 300, 0.7),
        ([10] * 6, 300, 0.1),
        ([1] * 60 + [2, 2, 3, 4], 300, 0.7),
    ],
)
def test_replicates_are_found_in_any_order(rng, sizes, n_features, noise):
    specimens = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    values = draw_replicates(rng, specimens, n_features, noise)
    assert_same_partition(find_near_copies(as_cohort({"a": values})), specimens)


def test_replicates_are_found_inside_subtypes_in_one_incomplete_modality(rng):
    values = draw_replicates(rng, PAIRS) + 2 * rng.normal(size=(4, 300))[PAIRS % 4]
    values[rng.random(values.shape) < 0.1] = np.nan
    values[:10] = np.nan
    codes = find_near_copies(as_cohort({"a": values, "b": rng.normal(size=(80, 2000))}))
    assert_same_partition(codes, np.r_[100:110, PAIRS[10:]])


def test_replicates_are_found_in_sparse_counts_and_in_genotypes(rng):
    counts = rng.poisson(np.exp(4 + 0.5 * draw_replicates(rng, PAIRS) + rng.normal(0, 0.5, (80, 1))))
    genotypes = rng.binomial(2, rng.uniform(0.1, 0.5, 500), (40, 500))[PAIRS] * (rng.random((80, 500)) > 0.05)
    for values in sparse.csr_array(counts), genotypes:
        assert_same_partition(find_near_copies(as_cohort({"a": values})), PAIRS)


def test_approximate_search_finds_replicates_with_few_errors(rng, monkeypatch):
    monkeypatch.setattr("omicsint._diagnostics.similarity.MAX_EXHAUSTIVE_SAMPLES", 200)
    monkeypatch.setattr("omicsint._diagnostics.similarity.MAX_LEAF_SIZE", 200)
    specimens = np.r_[0:1000, 0:200]
    codes = find_near_copies(as_cohort({"a": draw_replicates(rng, specimens)}))
    assert (codes[:200] == codes[1000:]).mean() > 0.95
    assert len(set(codes[:1000])) >= 990


@pytest.mark.parametrize("sizes", [[20] * 3, [6] * 6, [8] * 8, [30] * 20, [40, 40, 30, 5], [100]])
def test_biological_clusters_are_not_merged(rng, sizes):
    values = draw_replicates(rng, np.repeat(np.arange(len(sizes)), sizes), noise=1)
    assert len(set(find_near_copies(as_cohort({"a": values})))) == sum(sizes)


def test_dose_groups_and_recurring_discrete_profiles_are_not_merged(rng):
    doses = np.arange(60)[:, None] // 4 * rng.normal(size=300) + rng.normal(size=(60, 300))
    mutations = 1.0 * (rng.random((60, 500)) < 0.004)
    copy_numbers = np.repeat(rng.choice([-1, 0, 1], (60, 6), p=[0.15, 0.7, 0.15]), 100, axis=1)
    assert len(set(find_near_copies(as_cohort({"a": doses, "b": mutations, "c": copy_numbers})))) == 60


def test_near_copies_differ_from_homogeneous_classes_and_shared_categories(rng):
    values = rng.normal(size=(40, 50)) + 100 * (np.arange(40) % 2)[:, None]
    sites = np.eye(25)[np.arange(40) % 25]
    for matrix in values, sites:
        assert len(set(find_near_copies(as_cohort({"a": matrix})))) == 40
    values[7] = values[3] + 0.05 * rng.normal(size=50)
    values[:4:2] = np.nan
    codes = find_near_copies(as_cohort({"a": values}))
    assert codes[7] == codes[3]
    assert len(set(codes)) == 39


def test_a_class_of_two_replicates_does_not_hide_the_other_copies(rng):
    values = rng.normal(size=(40, 60))
    values[[2, 39]] = values[[0, 38]]
    with pytest.warns(UserWarning, match="2 samples are replicates or near-copies of each other.*: '0', '2'"):
        groups = merge_near_copies(make_dataset({"a": values}, np.r_[np.arange(38) % 2, 2, 2])).groups
    assert groups[0] == groups[2]
    assert len(set(groups)) == 39


def test_small_tight_classes_keep_their_subjects(rng):
    classes = np.arange(40) // 4
    dataset = make_dataset({"a": draw_replicates(rng, classes, 22, 0.17)}, classes)
    assert len(set(merge_near_copies(dataset).groups)) == 40


@pytest.mark.parametrize("pattern", ["{0}_{1}", "P{0}v{1}", "visit{1}-{0}", "study.{0}.{1}.x"])
@pytest.mark.parametrize(("noise", "expected_count"), [(2.5, 40), (100, 160)])
def test_name_stems_are_subjects_only_if_their_samples_are_similar(rng, pattern, noise, expected_count):
    names = [pattern.format(*divmod(index, 4)) for index in range(160)]
    table = pd.DataFrame(draw_replicates(rng, np.arange(160) // 4, noise=noise), names)
    assert len(set(find_relatives(as_cohort({"a": table}), np.arange(160), 2))) == expected_count


def test_replicate_suffixes_need_no_similarity_unless_they_number_few_treatments(rng):
    def count_subjects(names):
        cohort = as_cohort({"a": pd.DataFrame(rng.normal(size=(len(names), 2)), names)})
        return len(set(find_relatives(cohort, np.arange(len(names)), 2)))

    names = [f"TCGA-AB-{1000 + index}-01A" for index in range(20)]
    assert count_subjects([*names, "TCGA-AB-1003-11A", "S1", "S1_rep2", "s1 Rerun", "S1_prep"]) == 22
    assert count_subjects([f"dose{index // 5}_rep{index % 5}" for index in range(30)]) == 30


def test_declared_subjects_are_joined_only_by_copies(rng):
    values = draw_replicates(rng, np.arange(80) // 4)
    values[79] = values[0]
    assert_same_partition(find_relatives(as_cohort({"a": values}), PAIRS, 2), np.r_[PAIRS[:78], 0, 0])


def test_samples_on_a_continuum_are_not_chained_into_subjects():
    rng = np.random.default_rng(0)
    phases = rng.random((200, 2)) @ rng.normal(size=(2, 400)) * 6 + 6.3 * rng.random(400)
    codes = find_near_copies(as_cohort({"a": np.cos(phases) + 0.3 * rng.normal(size=phases.shape)}))
    assert np.bincount(codes).max() <= 3
