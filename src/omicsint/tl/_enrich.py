"""Over-representation of a ranking's top features in gene sets."""

import os
from collections.abc import Collection, Mapping
from math import ceil
from numbers import Integral, Real

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.stats import hypergeom

from omicsint._data.cohort import COVARIATES, format_category
from omicsint._docs import document_parameters
from omicsint._errors import InputError, InputTypeError, Ref, format_names, warn
from omicsint._io.mudata.extract import ModalitySelection, check_container
from omicsint._io.mudata.readers import StoredRanking
from omicsint._io.mudata.results import check_result_key, to_uns_params, write_result
from omicsint._validation import broadcast_to_modalities, check_integer, check_number
from omicsint.kernels import read_gmt
from omicsint.ranking._fdr import compute_q_values
from omicsint.tl._docs import TOOL_PARAMETERS

GeneSets = str | os.PathLike[str] | Mapping[str, Collection[str]]
COLUMNS = ["modality", "set", "size", "overlap", "expected", "fold_enrichment", "p_value", "q_value", "genes"]


@document_parameters(TOOL_PARAMETERS)
def enrich(
    mdata: MuData,
    gene_sets: GeneSets,
    *,
    key: str | None = None,
    mods: ModalitySelection = None,
    n_top: int | float | None = 0.1,
    max_q: float | None = 0.1,
    names: str | Mapping[str, str | None] | None = None,
    min_size: int = 5,
    max_size: int | None = 500,
    key_added: str | None = None,
    copy: bool = False,
) -> MuData | None:
    """Test whether a ranking's top features are over-represented in gene sets, against the measured features.

    A set's p-value is that of a one-sided hypergeometric test, as far as its genes' own p-values support the overlap,
    so that co-regulated genes which reach the top by chance are no finding. The q-values control the false discovery
    rate within each modality and over all.

    Parameters
    ----------
    gene_sets
        A GMT file, or a mapping from a set's name to its genes.
    key
        The key of a result of `tl.rank_features`. It may be omitted if there is only one.
    mods
        The modalities to test; by default all whose names the sets use.
    n_top, max_q
        A top feature is among the best `n_top` of its modality (a count, or a fraction below 1), and has a q-value of
        at most `max_q`. None disables either limit.
    names
        The column of `var` with the identifiers that the sets use, or a mapping by modality; by default `var_names`.
        Features with the same identifier count once, and those without one are excluded.
    min_size, max_size
        Only sets with this many measured genes are tested.

    Returns
    -------
    Writes `uns[key_added]`: `enrichment`, which `get.enrich` returns, and `lists`, which counts each modality's
    measured genes, its top genes and the sets tested.

    References
    ----------
    Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to multiple
    testing. Journal of the Royal Statistical Society B 57(1):289–300.

    Benjamini Y, Heller R (2008). Screening for partial conjunction hypotheses. Biometrics 64(4):1215–1222.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.rank_features(oi.datasets.acc(), mods="rna", model="ridge", n_bootstraps=2, copy=True)
    >>> oi.tl.enrich(mdata, {"cyclins": ["CCNB1", "CCND1", "CCNE1"]}, max_q=None, min_size=3)
    """
    check_container(mdata, writing=not copy, copying=copy)
    key_added = "enrich" if key_added is None else key_added
    check_result_key(mdata, key_added, "enrichment")
    is_count = isinstance(n_top, Integral) and not isinstance(n_top, bool) and int(n_top) > 0
    if not (n_top is None or is_count or (isinstance(n_top, Real) and 0 < float(n_top) < 1)):
        raise InputError.from_value("n_top", n_top, "Give a positive integer, or a fraction between 0 and 1.")
    if n_top is None and max_q is None:
        raise InputError(f"`n_top` and `max_q` are both {Ref('None')}, so every feature is a top feature.", "Set one.")
    check_number("max_q", max_q, 0, 1)
    check_integer("min_size", min_size, 1, required=True)
    check_integer("max_size", max_size, min_size)
    ranking = StoredRanking(mdata, key, mods)
    sets = _read_gene_sets(gene_sets)
    columns = broadcast_to_modalities("names", names, list(dict.fromkeys([*mdata.mod, *ranking.tables])))

    tables = {}
    counts = []
    mismatches = []
    for mod, rows in ranking.tables.items():
        if mod == COVARIATES and mods is None:
            continue
        var = mdata.mod[mod].var if mod in mdata.mod else pd.DataFrame()
        try:
            genes = _read_gene_names(ranking, mod, var, columns[mod])
            gene_p_values = _combine_gene_p_values(rows, genes)
            tested_sets = _restrict_sets(mod, var, sets, set(gene_p_values), min_size, max_size)
        except _SetMismatchError as error:
            mismatches.append(error.template)
            continue
        top_genes = genes[_is_top_feature(rows, n_top, max_q)].dropna().unique().tolist()
        tables[mod] = _test_sets(tested_sets, top_genes, gene_p_values)
        counts.append((mod, len(gene_p_values), len(top_genes), len(tested_sets)))
    if not tables or (mismatches and mods is not None):
        raise InputError(" ".join(mismatches) or f"{ranking.key!r} ranks only covariates, which are in no gene set.")
    if mismatches:
        warn(f"{' '.join(mismatches)} Only the other modalities were tested. Name them with {Ref('mods')}.")
    empty_mods = [mod for mod, _, top_count, _ in counts if not top_count]
    if empty_mods:
        limits = f"`n_top={n_top or Ref('None')}` and `max_q={Ref('None') if max_q is None else max_q}`"
        warn(f"No top feature in {format_names(empty_mods)} with {limits}, so nothing is enriched there.")

    for mod, q_values in compute_q_values({mod: table["p_value"].to_numpy() for mod, table in tables.items()}).items():
        tables[mod] = tables[mod].assign(modality=mod, q_value=q_values)[COLUMNS]
    params = to_uns_params(key=ranking.key, n_top=n_top, max_q=max_q, names=names, min_size=min_size, max_size=max_size)
    entry = {
        "enrichment": pd.concat(tables.values(), ignore_index=True),
        "lists": pd.DataFrame(counts, columns=["modality", "n_measured", "n_top", "n_sets"]),
        "params": params,
    }
    return write_result(mdata, key_added, "enrichment", entry, outcome=ranking.entry["outcome"], copy=copy)


class _SetMismatchError(InputError):
    """The gene sets do not apply to a modality."""


def _read_gene_sets(gene_sets: GeneSets) -> dict[str, set[str]]:
    sets = read_gmt(gene_sets) if isinstance(gene_sets, str | os.PathLike) else gene_sets
    hint = "Give the path of a GMT file, or one or more names each with a list of genes."
    if not isinstance(sets, Mapping):
        raise InputTypeError(f"{Ref('gene_sets')} is a {type(sets).__name__}.", hint, parameter="gene_sets")
    if not sets or not all(map(pd.api.types.is_list_like, sets.values())):
        raise InputError(f"{Ref('gene_sets')} is empty, or has a set that is no list.", hint, parameter="gene_sets")
    return {
        str(name): {gene if type(gene) is str else format_category(gene) for gene in members}
        for name, members in sets.items()
    }


def _read_gene_names(ranking: StoredRanking, mod: str, var: pd.DataFrame, column: str | None) -> pd.Series:
    """Return each ranked feature's identifier in `column` of `var`, or NaN; or its own name if `column` is None."""
    features = ranking.tables[mod]["feature"]
    if column is None:
        return features
    if column not in var:
        detail = f"but the `var` of {mod!r} has the columns {format_names(var, 20)}"
        raise _SetMismatchError.from_value("names", column, "", detail=detail)
    return _normalize_names(var[column].iloc[ranking.get_feature_indices(mod, features)]).set_axis(features.index)


def _normalize_names(names: pd.Series) -> pd.Series:
    texts = pd.Series(["" if pd.isna(name) else format_category(name).strip() for name in names], dtype=object)
    return texts.where(texts != "")


def _combine_gene_p_values(rows: pd.DataFrame, genes: pd.Series) -> dict[str, float]:
    """Return each scored gene's Bonferroni p-value over its features, or 0 if the ranking has none to limit a set's."""
    p_values = rows.reindex(columns=["p_value"])["p_value"].fillna(0)
    by_gene = p_values[rows["score"].notna()].groupby(genes, sort=False)
    return dict((by_gene.min() * by_gene.size()).items())


def _restrict_sets(
    mod: str, var: pd.DataFrame, sets: dict[str, set[str]], measured: set[str], min_size: int, max_size: int | None
) -> dict[str, set[str]]:
    """Intersect the sets with the `measured` genes, and return those with `min_size` to `max_size` members."""
    restricted = {name: members & measured for name, members in sets.items()}
    tested = {name: members for name, members in restricted.items() if min_size <= len(members) <= (max_size or np.inf)}
    set_genes = set().union(*sets.values())
    matched_count = len(set_genes & measured)
    casefolded_genes = {name.casefold() for name in set_genes}
    if sum(name.casefold() in casefolded_genes for name in measured) > 2 * matched_count:
        # A few symbols, such as C3, are equal in mouse and human, and must not count as a match of the species.
        hint = "Most differ only in case, as those of two species do. Use sets for this species, or convert the names."
    elif tested:
        return tested
    elif matched_count:
        sizes = [len(members) for members in restricted.values()]
        hint = f"The sets have {min(sizes)} to {max(sizes)} measured genes, outside `min_size` and `max_size`."
    else:
        text_columns = (name for name in var if var[name].dtype.kind == "O")
        columns = [name for name in text_columns if _normalize_names(var[name]).isin(set_genes).any()]
        hint = f"Set `names={columns[0]!r}`." if columns else "Add the sets' identifiers to `var`, and set `names`."
    raise _SetMismatchError(
        f"Of the {len(measured):,} names in modality {mod!r} ({format_names(sorted(measured), 3)}), "
        f"{matched_count or 'none'} are in {Ref('gene_sets')} ({format_names(sorted(set_genes), 3)}). {hint}"
    )


def _is_top_feature(rows: pd.DataFrame, n_top: float | None, max_q: float | None) -> pd.Series:
    is_top = rows["score"].notna()
    if n_top is not None:
        is_top &= np.arange(len(rows)) < (n_top if n_top >= 1 else ceil(round(n_top * is_top.sum(), 6)))
    if max_q is None:
        return is_top
    if rows["q_value"].isna().all():
        hint = f"Set it to {Ref('None')}."
        raise InputError.from_value("max_q", max_q, hint, detail="but the ranking has no q-values")
    return is_top & (rows["q_value"] <= max_q)


def _test_sets(sets: dict[str, set[str]], top_genes: list[str], gene_p_values: dict[str, float]) -> pd.DataFrame:
    """Return one row per set, sorted by p-value. `top_genes` is in the order of the ranking."""
    ranks = {gene: index for index, gene in enumerate(top_genes)}
    hits = [sorted(members & ranks.keys(), key=ranks.__getitem__) for members in sets.values()]
    size = np.array([len(members) for members in sets.values()])
    overlap = np.array([len(genes) for genes in hits])
    expected = size * len(top_genes) / len(gene_p_values)
    tails = {}
    for set_size in np.unique(size):
        counts = np.arange(overlap[size == set_size].max())
        tails[set_size] = hypergeom.sf(counts, len(gene_p_values), set_size, len(top_genes))
    p_value = [
        _compute_set_p_value(np.sort([gene_p_values[gene] for gene in members]), tails[len(members)][:count])
        for members, count in zip(sets.values(), overlap, strict=True)
    ]
    table = {
        "set": list(sets),
        "size": size,
        "overlap": overlap,
        "expected": expected,
        "fold_enrichment": overlap / expected if top_genes else np.nan,
        "p_value": p_value,
        "genes": [", ".join(genes) for genes in hits],
    }
    return pd.DataFrame(table).sort_values(["p_value", "set"])


def _compute_set_p_value(sorted_p_values: np.ndarray, tails: np.ndarray) -> float:
    """Return the smallest, over u, of the larger p-value of two claims: u genes are not null, and u exceeds chance.

    `tails` are the hypergeometric p-values of u = 1, 2, ... top genes. They assume independent genes, whereas
    co-regulated null genes reach the top together. Simes's test of all but the u - 1 best genes allows for that.
    """
    ranks = np.arange(1, len(sorted_p_values) + 1) - np.arange(len(tails))[:, None]
    simes = np.min(sorted_p_values * ranks[:, -1:] / ranks.clip(1), axis=1, where=ranks > 0, initial=1)
    return float(np.maximum(simes, tails).min(initial=1))
