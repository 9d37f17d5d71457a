"""Checks of the samples' identity: overlap between modalities, alternative spellings of a name, and duplicates."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import sparse

from omicsint._audit.context import AuditContext, iter_row_chunks
from omicsint._audit.findings import Finding
from omicsint._data.cohort import Block, check_overlap, is_numbered
from omicsint._diagnostics.related_samples import COPY_CORRELATION
from omicsint._diagnostics.similarity import Profiles, compute_profiles
from omicsint._errors import Ref, format_count, format_names, get_template

_Stem = tuple[str, ...]
MAX_DOUBTFUL_FRACTION = 0.1
"""If more of the samples have an undeclared relative, replicates are part of the study's design."""
MIN_SUPPORTING_Z_SCORE = 3.0


def _format_name_sets(name_sets: Sequence[Collection[str]]) -> str:
    """Quote the first two sets of names, and count the rest."""
    suffix = f" and {len(name_sets) - 2:,} more" if len(name_sets) > 2 else ""
    return ", ".join(f"({format_names(names, 3)})" for names in name_sets[:2]) + suffix


def check_overlaps(context: AuditContext) -> Iterator[Finding]:
    """Report modalities that share no sample, or few."""
    cohort = context.cohort
    is_present = cohort.is_present
    numbered = {mod: len(names) for mod, names in context.sample_names.items() if is_numbered(names)}
    if len(set(numbered.values())) > 1:
        problem = f"The samples of {format_names(numbered)} are only numbered 0, 1, 2, ..., and differ in number,"
        problem += " so they would be matched by accident."
        yield Finding("error", "overlap", problem, "Name the samples.", list(numbered))
    unmeasured = cohort.samples[~cohort.is_measured]
    if len(unmeasured):
        listing = f"{format_count(len(unmeasured), 'sample')}, which fits leave out: {format_names(unmeasured)}"
        severity = "note" if is_present.any() else "error"
        yield Finding(severity, "overlap", f"No modality has a value for {listing}.", affected=unmeasured)
    try:
        if is_present.any():
            check_overlap(cohort)
    except ValueError as error:
        yield Finding("error", "overlap", get_template(error))
        return
    for mod, mask in zip(cohort.blocks, is_present.T, strict=True):
        has_other = is_present.sum(axis=1) > mask
        shared_count = (mask & has_other).sum()
        if (mask & context.mask).sum() < 2:
            problem = f"Fewer than two of the samples to fit on have {mod!r}."
            yield Finding("warning", "overlap", problem, f"Leave it out with {Ref('mods')}.", modality=mod)
        elif shared_count < min(mask.sum(), has_other.sum()) / 2:
            unmatched = cohort.samples[mask & ~has_other]
            problem = f"Of the {mask.sum()} samples in {mod!r}, only {shared_count} can be found in another modality."
            hint = f"Check that the others have the same names everywhere: {format_names(unmatched, 3)}."
            yield Finding("warning", "overlap", problem, hint, unmatched, mod)
    incomplete = cohort.samples[cohort.is_measured & ~is_present.all(axis=1)]
    if len(incomplete):
        sizes = ", ".join(f"{mod!r} {block.is_present.sum()}" for mod, block in cohort.blocks.items())
        problem = f"{is_present.all(axis=1).sum()} of {len(cohort)} samples have every modality ({sizes})."
        yield Finding("note", "overlap", problem, "Fits use the incomplete ones too.", incomplete)


def check_similar_names(context: AuditContext) -> Iterator[Finding]:
    """Report sample names that are probably two spellings of one."""
    comparisons = list(combinations(((repr(mod), names.unique()) for mod, names in context.sample_names.items()), 2))
    comparisons.append((("the sample table", context.unmeasured_names), ("the modalities", context.cohort.samples)))
    for (first_source, first_names), (second_source, second_names) in comparisons:
        pairs = match_similar_names(first_names, second_names)
        if pairs:
            subject = f"{format_count(len(pairs), 'sample')} in {first_source} and in {second_source}"
            problem = f"{subject} may be the same under two names: {_format_name_sets(pairs)}."
            hint = "If so, rename them: as they are, each counts as two samples."
            yield Finding("warning", "similar_names", problem, hint, pd.unique(np.ravel(pairs)))
    for mod, names in context.sample_names.items():
        spellings = defaultdict(list)
        for name in names.unique():
            spellings[" ".join(name.casefold().split())].append(name)
        pairs = [(first, variant) for first, *variants in spellings.values() for variant in variants]
        if pairs:
            problem = f"Sample names in {mod!r} differ only in case or spaces: {_format_name_sets(pairs)}."
            hint = f"If they are one subject's, tie them together with {Ref('groups')}."
            yield Finding("warning", "similar_names", problem, hint, pd.unique(np.ravel(pairs)), mod)


def get_name_stems(name: str) -> list[_Stem]:
    """Return a name up to each separator, without case, punctuation, leading zeros and the X that R prepends.

    Runs of digits stay separate, so that "s1_1" is not "s11".
    """
    stems: list[_Stem] = [()]
    for field in re.findall(r"[^\W_]+", re.sub(r"^X(?=[\d._])", "", name.strip()).casefold()):
        stems.append(stems[-1] + tuple(run.lstrip("0") for run in re.findall(r"\d+|\D+", field)))
    return stems[1:]


def match_similar_names(first: pd.Index, second: pd.Index) -> list[tuple[str, str]]:
    """Pair names that only `first` has with similar names that only `second` has."""
    shared = set(first) & set(second)
    if len(shared) == min(len(first), len(second)):
        return []
    stems = {name: get_name_stems(name) for name in {*first, *second}}
    names_by_stem: dict[_Stem, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((first, second)):
        for name in names:
            for stem in stems[name]:
                names_by_stem[stem][side].append(name)
    pairs: set[tuple[str, str]] = set()
    suffixed_pairs = set()
    for stem, (left, right) in names_by_stem.items():
        exact_left, exact_right = ([name for name in names if stems[name][-1] == stem] for names in (left, right))
        if exact_left or exact_right:
            pairs.update(product(exact_left or left, exact_right or right))
        elif len(left) == len(right) == 1 and shared.isdisjoint(left + right):
            suffixed_pairs.add((left[0], right[0]))
    # A common stem with two different suffixes is weak evidence, unless most names pair up in that way.
    if len(suffixed_pairs) > max(2, min(len(first), len(second)) / 2):
        pairs |= suffixed_pairs
    return sorted(pair for pair in pairs if shared.isdisjoint(pair))


def check_duplicates(context: AuditContext) -> Iterator[Finding]:
    """Report rows of a modality that are equal, and replicates that `groups` does not name."""
    mods_by_copies: dict[tuple[int, ...], tuple[str, ...]] = defaultdict(tuple)
    for mod, block in context.readable_blocks.items():
        for copies in _find_equal_rows(block):
            mods_by_copies[copies] += (mod,)
    related_sets = [
        tuple(indices)
        for indices in pd.Series(context.copy_codes).groupby(context.copy_codes).indices.values()
        if len(set(context.groups[indices])) > 1 and tuple(indices) not in mods_by_copies
    ]
    doubtful_sets = _select_doubtful_sets(context, related_sets)
    if doubtful_sets:
        names = [context.cohort.samples[list(indices)] for indices in doubtful_sets]
        problem = f"Samples are unusually similar in some modalities, but not in others: {_format_name_sets(names)}."
        hint = "A rare subtype, a shared artefact or a swapped aliquot can do that. Fits keep each set together."
        yield Finding("note", "duplicates", problem, hint, np.concatenate(names))
    mods_by_copies |= {indices: () for indices in related_sets if indices not in doubtful_sets}
    for mods in dict.fromkeys(mods_by_copies.values()):
        copy_sets = [list(copies) for copies in mods_by_copies if mods_by_copies[copies] == mods]
        yield from _report_copies(context, copy_sets, mods)


def _select_doubtful_sets(context: AuditContext, related_sets: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Return those of a few sets of relatives that are copies in no modality, and unrelated in at least one."""
    if not 0 < sum(map(len, related_sets)) <= MAX_DOUBTFUL_FRACTION * len(context.cohort):
        return []
    profiles = compute_profiles(replace(context.cohort, blocks=context.readable_blocks))
    return [indices for indices in related_sets if _is_doubtful_pair(indices[:2], profiles)]


def _is_doubtful_pair(pair: tuple[int, ...], profiles: Sequence[Profiles]) -> bool:
    is_unrelated = False
    for modality in profiles:
        rows = modality.values[np.isin(modality.indices, pair)]
        if len(rows) == 2:
            correlation = rows[0] @ rows[1]
            if correlation >= COPY_CORRELATION:
                return False
            is_unrelated |= bool(modality.compute_z_scores(correlation) < MIN_SUPPORTING_Z_SCORE)
    return is_unrelated


def _find_equal_rows(block: Block) -> Iterator[tuple[int, ...]]:
    """Yield the sets of equal rows that vary too much to recur by chance, as a few mutations, scores or calls can."""
    indices_by_digest = defaultdict(list)
    for indices, rows in iter_row_chunks(block, np.arange(len(block.row_indices))):
        for row, index in enumerate(indices):
            if sparse.issparse(rows):
                entries = slice(*rows.indptr[row : row + 2])
                content = rows.indices[entries].astype(np.int64).tobytes() + rows.data[entries].tobytes()
            else:
                content = rows[row].tobytes()
            indices_by_digest[hashlib.sha256(content).digest()].append(index)
    for copies in indices_by_digest.values():
        if len(copies) > 1:
            first_row = block.read_dense(np.array(copies[:1]))
            values, counts = np.unique(first_row[~np.isnan(first_row)], return_counts=True)
            if len(values) >= (4 if (values % 1 != 0).sum() >= 4 else 10) or counts.sum() - counts.max() >= 500:
                yield tuple(copies)


def _report_copies(context: AuditContext, copy_sets: list[list[int]], mods: tuple[str, ...]) -> Iterator[Finding]:
    """Group sets of copies by their consequence. They are exact in `mods`, which is empty for near-copies."""
    labels = context.labels if len(context.dataset) else None
    name_sets = defaultdict(list)
    for indices in copy_sets:
        is_one_subject = len(set(context.groups[indices])) == 1
        has_conflict = labels is not None and labels.iloc[indices].nunique() > 1
        severity = "error" if mods and not is_one_subject else "warning"
        if has_conflict and (mods or not is_one_subject):
            hint = "Their labels differ, so a sample or a label may be mixed up. Check them."
            hint += "" if mods else f" If they are one subject's repeated measurements, name it with {Ref('groups')}."
        elif is_one_subject:
            continue
        elif len(set(context.mask[indices])) > 1:
            hint = f"{Ref('mask_obs')} divides them, which biases a test upwards. Keep them on one side."
        else:
            severity = "warning"
            hint = f"Remove the copies, or tie each subject's samples together with {Ref('groups')}."
        name_sets[severity, hint].append(context.cohort.samples[indices])
    relation = f"identical in {format_names(mods)}" if mods else "replicates or near-copies"
    for (severity, hint), names in name_sets.items():
        problem = f"Samples are {relation}: {_format_name_sets(names)}."
        yield Finding(severity, "duplicates", problem, hint, np.concatenate(names), mods[0] if len(mods) == 1 else "")
