"""Features that shared a name in their file, and were numbered in order of position.

`TP53-1` then means the second `TP53` of that file, and says nothing about the second of another.
"""

import hashlib
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from omicsint._errors import InputError, Ref, format_names

REPEATS_KEY = "omicsint_repeated_features"
Repeats = dict[str, str]
"""For each numbered feature, the digest of the table in which it was numbered."""


def record_repeats(adata: AnnData, original_names: pd.Index) -> None:
    """Record which features were numbered because `original_names` repeats their name."""
    if original_names.has_duplicates:
        digest = hashlib.sha256()
        for row in np.asarray(adata.X):
            digest.update(row.tobytes())
        features = adata.var_names[original_names.duplicated(keep=False)].to_numpy(dtype=object)
        adata.uns[REPEATS_KEY] = {"features": features, "digest": digest.hexdigest()}


def get_repeats(mdata: MuData, mod: str) -> Repeats:
    """Return the numbered features that a modality still has under those names."""
    if mod not in mdata.mod or REPEATS_KEY not in mdata.mod[mod].uns:
        return {}
    record = mdata.mod[mod].uns[REPEATS_KEY]
    return dict.fromkeys(mdata.mod[mod].var_names.intersection(record["features"]), str(record["digest"]))


def check_repeats(
    mdata: MuData, training_repeats: Mapping[str, Repeats], features: Mapping[str, Collection[str]]
) -> None:
    """Refuse new samples if any of a model's `features` was numbered, unless in one table with the training samples."""
    for mod, names in features.items():
        expected = training_repeats.get(mod, {})
        actual = get_repeats(mdata, mod)
        if mod not in mdata.mod or actual == expected:
            continue
        ambiguous = [name for name in names if actual.get(name) != expected.get(name)]
        if ambiguous:
            option = Ref("options", {mod: {"repeated_features": "mean"}})
            raise InputError(
                f"In modality {mod!r}, the features {format_names(ambiguous)} had repeated names in the training data "
                "or in the new data, and were numbered by position, so they cannot be matched between the two.",
                f"Give each feature its own name in both files, or read both with {option}, and fit again.",
                parameter="options",
            )
