cohort_from_list <- function(data, samples) {
  if (!length(data) || !has_unique_names(data)) {
    raise_error(
      "`data` needs one or more modalities, each with a unique name: `list(rna = x, protein = z)`.",
      parameter = "data"
    )
  }
  modalities <- Map(as_modality, data, names(data))
  numbered <- check_row_numbers(c(data, if (!is.null(samples)) list(samples = samples)))
  modalities <- add_default_row_names(modalities)
  rows <- lapply(modalities, rownames)
  measured <- unique(unlist(rows, use.names = FALSE))
  check_orientation(modalities, measured)
  is_aligned <- all(vapply(rows, identical, TRUE, measured))
  table <- if (is.null(samples)) data.frame(row.names = measured) else as_sample_table(samples, measured, is_aligned)
  samples <- select_measured_samples(table, measured)
  is_in_table_order <- function(names) identical(names, intersect(rownames(samples), names))
  new_cohort(
    modalities, samples, in_order = is_aligned && identical(rownames(table), measured),
    one_order = all(vapply(c(rows, list(rownames(table))), is_in_table_order, TRUE)), numbered = numbered
  )
}

# Sorting or subsetting a data frame leaves its old row numbers as row names, which `as.matrix()` converts to text.
# They could also be identifiers, so they are accepted only if matching by name and by position agree.
# Returns whether any input is matched by row number.
check_row_numbers <- function(inputs) {
  rows <- lapply(inputs, function(input) if (!is.data.frame(input) || .row_names_info(input) > 0) rownames(input))
  is_unnamed <- lengths(rows) == 0
  is_ambiguous <- !is_unnamed & mapply(function(input, names) {
    has_integer_names <- is.data.frame(input) && is.integer(attr(input, "row.names"))
    is_permutation <- setequal(names, seq_along(names)) && !has_default_row_names(names)
    has_integer_names || is_permutation || (any(is_unnamed) && all(grepl("^[0-9]+$", names)))
  }, inputs, rows)
  matrix_rows <- replace(rows, vapply(inputs, is.data.frame, TRUE), list(NULL))
  is_ambiguous <- is_ambiguous | has_different_row_numbers(matrix_rows)
  rows[is_unnamed] <- lapply(inputs[is_unnamed], function(input) as.character(seq_len(NROW(input))))
  if (any(is_ambiguous) && length(unique(rows)) > 1) {
    hint <- paste(
      "Set real row names in every input, such as `rownames(x) <- paste0(\"s\", id)`. Or, if the rows are already in",
      "the same order, drop them with `rownames(x) <- NULL`."
    )
    raise_error(
      "The row names of ", format_names(names(inputs)[is_ambiguous]), " may be row numbers left from sorting or ",
      "subsetting (", format_names(rows[is_ambiguous][[1]], 3), "), and matching by them differs from matching by ",
      "position.",
      hint = hint
    )
  }
  any(is_ambiguous | is_unnamed)
}

# Tables that were sorted and then subset to the same n samples have different sets of n row numbers, all up to 10n.
has_different_row_numbers <- function(rows) {
  has_small_numbers <- vapply(rows, function(names) {
    length(names) > 0 && all(grepl("^[1-9][0-9]*$", names)) && max(as.numeric(names)) <= 10 * length(names)
  }, TRUE)
  is_different_set <- function(names, other) length(other) == length(names) && !setequal(other, names)
  differs_from_any <- function(names) any(vapply(rows[has_small_numbers], is_different_set, TRUE, names))
  has_small_numbers & vapply(rows, differs_from_any, TRUE)
}

as_modality <- function(values, name) {
  if (length(dim(values)) != 2 || any(dim(values) == 0)) {
    raise_error(
      "Modality '", name, "' must be a matrix or data frame with samples in rows.",
      hint = "For one row, use `drop = FALSE`.", parameter = "data"
    )
  }
  if (is.data.frame(values)) {
    is_non_numeric <- !vapply(values, function(column) is.numeric(column) || is.logical(column), TRUE)
    if (any(is_non_numeric)) {
      raise_error(
        "Modality '", name, "' has columns that are not numbers: ", format_names(names(values)[is_non_numeric]), ".",
        hint = "Make the samples' names the row names, and give categories in `samples`, as `covariates`.",
        parameter = "data"
      )
    }
  }
  # `as.matrix()` would reinterpret their bits as doubles.
  if (inherits(values, "integer64") || (is.data.frame(values) && "integer64" %in% unlist(lapply(values, oldClass)))) {
    raise_error(
      "Modality '", name, "' holds 64-bit integers.",
      hint = "Convert those columns with `as.numeric()`, or read the file with `fread(integer64 = \"double\")`.",
      parameter = "data"
    )
  }
  if (isS4(values) && methods::is(values, "sparseMatrix")) {
    values <- Reduce(methods::as, c("dMatrix", "generalMatrix", "CsparseMatrix"), values)
  } else {
    values <- unclass(as.matrix(values))
    if (!is.numeric(values) && !is.logical(values)) {
      raise_error(
        "Modality '", name, "' holds values of type '", typeof(values), "'.",
        hint = "Give numbers, and NA where missing.", parameter = "data"
      )
    }
  }
  if (is.null(colnames(values))) {
    colnames(values) <- make_feature_names(ncol(values))
  }
  if (anyNA(colnames(values))) {
    raise_error(
      "Modality '", name, "' has NA among its column names.",
      hint = "Name those features, or leave them out.", parameter = "data"
    )
  }
  check_row_names(rownames(values), name)
  values
}

make_feature_names <- function(feature_count) paste0("V", seq_len(feature_count))

# Whether there are no row names, or only R's default ones.
has_default_row_names <- function(rows) all(rows == seq_along(rows))

check_row_names <- function(rows, name) {
  if (anyNA(rows) || !all(nzchar(rows))) {
    raise_error("Modality '", name, "' has rows without a name.", hint = "Name every sample.", parameter = "data")
  }
  if (anyDuplicated(rows)) {
    raise_error(
      "Modality '", name, "' repeats the row names ", format_duplicates(rows), ".",
      hint = "Give each sample its own name, and give its subject in `groups`.", parameter = "data"
    )
  }
}

add_default_row_names <- function(modalities) {
  is_unnamed <- vapply(modalities, function(values) is.null(rownames(values)), TRUE)
  if (!any(is_unnamed)) {
    return(modalities)
  }
  if (!all(vapply(modalities, function(values) has_default_row_names(rownames(values)), TRUE))) {
    raise_error(
      "The modalities ", format_names(names(modalities)[is_unnamed]), " have no row names, unlike ",
      format_names(names(modalities)[!is_unnamed]), ".",
      hint = "Name the samples in all of them, or in none.", parameter = "data"
    )
  }
  row_counts <- vapply(modalities, nrow, 0L)
  if (any(row_counts != row_counts[[1]])) {
    raise_error(
      "Without row names samples are matched by position, but the numbers of rows differ: ",
      paste(names(row_counts), row_counts, collapse = ", "), ".",
      hint = "Name the rows, and `t()` a matrix that has samples in columns.", parameter = "data"
    )
  }
  lapply(modalities, `rownames<-`, as.character(seq_len(row_counts[[1]])))
}

check_orientation <- function(modalities, measured) {
  if (length(modalities) > 1 && length(measured) == sum(vapply(modalities, nrow, 0L))) {
    shared_columns <- Reduce(intersect, lapply(modalities, colnames))
    shares_most_columns <- length(shared_columns) > min(vapply(modalities, ncol, 0L)) / 2
    if (shares_most_columns && shared_columns[[1]] != make_feature_names(1)) {
      raise_warning(
        "The modalities share no row name, but they do share the column names ", format_names(shared_columns, 3), ".",
        hint = "If those are the samples, transpose each with `t()`.", parameter = "data"
      )
    }
  }
}

as_sample_table <- function(samples, measured, is_aligned) {
  if (length(dim(samples)) != 2) {
    raise_class_error("samples", samples, "Give a data frame with one row a sample.")
  }
  samples <- as.data.frame(samples, optional = TRUE)
  if (ncol(samples) && !has_unique_names(samples)) {
    raise_error(
      "`samples` has missing or repeated column names.",
      hint = "Make them unique.", parameter = "samples"
    )
  }
  if (.row_names_info(samples) < 0) {
    if (!is_aligned || !has_default_row_names(measured)) {
      raise_error(
        "`samples` has no row names, and the modalities do (", format_names(measured, 3), ").",
        hint = "Set `rownames(samples)`.", parameter = "samples"
      )
    }
    if (nrow(samples) != length(measured)) {
      raise_error(
        "`samples` has ", nrow(samples), " rows and the modalities ", length(measured), ".",
        hint = "Name the rows of both.", parameter = "samples"
      )
    }
  }
  if (!any(measured %in% rownames(samples))) {
    raise_error(
      "`samples` has the rows ", format_names(rownames(samples), 3), ", but the modalities have ",
      format_names(measured, 3), ".",
      hint = "Use the same names in both, with samples in rows.", parameter = "samples"
    )
  }
  samples
}

# Keep the table's order, and add the measured samples that it lacks.
select_measured_samples <- function(samples, measured) {
  table_rows <- rownames(samples)
  unmeasured <- setdiff(table_rows, measured)
  unlisted <- setdiff(measured, table_rows)
  if (length(unmeasured)) {
    message("No modality measures ", format_names(unmeasured), ", so they are left out.")
  }
  if (length(unlisted)) {
    raise_warning(
      "`samples` has no row for ", format_names(unlisted), ", so their label and covariates are missing.",
      parameter = "samples"
    )
  }
  rows <- c(intersect(table_rows, measured), unlisted)
  `rownames<-`(samples[match(rows, table_rows), , drop = FALSE], rows)
}

cohort_from_experiments <- function(data, assay, replicates) {
  experiments <- as.list(MultiAssayExperiment::experiments(data))
  if (length(assay) && (!has_unique_names(assay) || !all(names(assay) %in% names(experiments)))) {
    raise_error(
      "`assay` must be named by the experiments, which are ", format_names(names(experiments), 20), ".",
      parameter = "assay", value = assay
    )
  }
  experiments <- Filter(function(experiment) all(dim(experiment) > 0), experiments)
  if (!length(experiments)) {
    raise_error("`data` has no experiment with measurements.", parameter = "data")
  }
  sample_map <- as.data.frame(MultiAssayExperiment::sampleMap(data))
  modalities <- Map(function(experiment, name) {
    values <- get_assay(experiment, name, as.list(assay)[[name]])
    map_rows <- sample_map[sample_map$assay == name, ]
    patients <- as.character(map_rows$primary[match(colnames(experiment), map_rows$colname)])
    if (anyDuplicated(patients) && replicates == "error") {
      hint <- paste(
        "Set `replicates = \"first\"` in `oi_cohort()`, or average them with",
        "`MultiAssayExperiment::mergeReplicates()`."
      )
      raise_error(
        "Experiment '", name, "' has several columns for ", format_duplicates(patients), ".",
        hint = hint, parameter = "replicates", value = replicates
      )
    }
    values <- Matrix::t(values[, !duplicated(patients), drop = FALSE])
    as_modality(`rownames<-`(values, unique(patients)), name)
  }, experiments, names(experiments))
  patients <- MultiAssayExperiment::colData(data)
  columns <- Filter(function(values) is.atomic(values) && is.null(dim(values)), as.list(patients))
  table <- `rownames<-`(list2DF(columns, nrow(patients)), rownames(patients))
  samples <- select_measured_samples(table, unique(unlist(lapply(modalities, rownames))))
  new_cohort(modalities, samples, in_order = nrow(samples) == nrow(table))
}

# The values of one experiment, with samples in columns.
get_assay <- function(experiment, name, assay) {
  if (methods::is(experiment, "SummarizedExperiment")) {
    assay_names <- SummarizedExperiment::assayNames(experiment)
    if (is.null(assay) && length(assay_names) > 1) {
      message(
        "Taking the assay '", assay_names[[1]], "' of '", name, "', which has ", format_names(assay_names),
        ". See `assay`."
      )
    }
    selection <- if (is.null(assay)) 1 else match_choice(assay, assay_names, "assay")
    values <- SummarizedExperiment::assay(experiment, selection)
  } else if (is.null(assay)) {
    values <- if (methods::is(experiment, "Matrix")) experiment else SummarizedExperiment::assay(experiment)
  } else {
    raise_error(
      "`assay` names '", name, "', which is no SummarizedExperiment and has no assays to choose from.",
      parameter = "assay", value = assay
    )
  }
  if (methods::is(values, "sparseMatrix")) values else as.matrix(values)
}
