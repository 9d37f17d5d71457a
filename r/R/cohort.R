#' Build a cohort
#'
#' A cohort is several modalities, such as RNA and protein, and a table of their samples. Any sample may lack any
#' modality, and any cell may be `NA`.
#'
#' Samples are matched by row name. If no modality has row names they are matched by position, and called `"1"`, `"2"`
#' and so on. Features without names are called `"V1"`, `"V2"` and so on. A vector with one value a sample is matched by
#' its names. Without names it goes by position, which is refused where the inputs differ in their rows.
#'
#' Row numbers that sorting or subsetting has left as row names are refused unless they are the same in every input.
#' Set real row names, or match by position with `rownames(x) <- NULL`.
#'
#' `cohort[i]` selects samples, by name, position or logical vector. Here and in later calls, positions refer to
#' `cohort$samples`. They stay refused if the inputs were in different orders, or rows of `samples` were left out.
#'
#' @param data One of:
#'   * A named list of matrices, sparse matrices or data frames of numbers, with samples in rows.
#'   * A `MultiAssayExperiment`. Its `sampleMap` matches the assays, and its `colData` is the sample table.
#'   * The path of an `.h5mu` file. Its layers and recorded preprocessing come along, but not its results.
#'   * A cohort.
#' @param label The classes to predict: a column of the sample table, or a vector with one value a sample. It becomes a
#'   factor. Of two classes the disease or event is positive, or else the last level. Samples whose label is `NA`,
#'   blank or a placeholder such as `"Unknown"` are only predicted.
#' @param samples For a list, a data frame about the samples, with their names as row names.
#' @param groups Each sample's subject, given as `label` is. A subject's samples stay together in every split.
#'   By default a column that evidently names subjects is used, and replicates are detected. `FALSE` declares all
#'   samples independent.
#' @param assay For a `MultiAssayExperiment`, which assay to take from experiments that have several, such as
#'   `c(rna = "logcounts")`. By default the first, with a message.
#' @param replicates For a `MultiAssayExperiment`, what to do if an experiment has several columns for one patient:
#'   `"error"`, or take the `"first"`. To average them, call `MultiAssayExperiment::mergeReplicates()` beforehand.
#' @return A list of class `oi_cohort`, with `modalities`, `samples`, and the column names `label` and `groups`.
#' @examples
#' blocks <- list(sepal = iris[1:2], petal = iris[3:4])
#' cohort <- oi_cohort(blocks, iris$Species)
#' cohort
#' cohort[51:150]
#' @export
oi_cohort <- function(data, label = NULL, samples = NULL, groups = NULL, assay = NULL,
                      replicates = c("error", "first")) {
  replicates <- match_choice(replicates, c("error", "first"), "replicates")
  cohort <- set_design(as_cohort(data, samples, assay, replicates), label, groups)
  cohort$in_order <- cohort$one_order
  cohort
}

#' The TCGA adrenocortical carcinoma cohort
#'
#' 92 patients in five partly overlapping modalities, labelled by `subtype`. The data are those of Zheng et al., Cancer
#' Cell 2016, 29:723-736, as reduced for `miniACC` in MultiAssayExperiment (Artistic License 2.0). They are installed
#' with the Python package.
#'
#' @return A cohort, as from [oi_cohort()].
#' @examplesIf oi_available()
#' oi_acc()
#' @export
oi_acc <- function() {
  cohort_from_python(call_python("read_cohort", path = NULL))
}

# `saveRDS()` stores these fields, so their names are a file format.
# `stored` has an h5mu file's feature tables, layers and recorded steps. `in_order` is FALSE if positions are ambiguous.
# `one_order` replaces it once the cohort is returned to the user: inputs may then lack samples, but not reorder them.
# `numbered` is TRUE if the sample names are only row numbers.
new_cohort <- function(modalities, samples, label = NULL, groups = NULL, stored = NULL, in_order = TRUE,
                       one_order = in_order, numbered = FALSE) {
  fields <- list(modalities = modalities, samples = samples, label = label, groups = groups, stored = stored)
  structure(c(fields, list(in_order = in_order, one_order = one_order, numbered = numbered)), class = "oi_cohort")
}

as_cohort <- function(data, samples = NULL, assay = NULL, replicates = "error") {
  is_list <- is.list(data) && !is.object(data)
  if (!is.null(samples) && !is_list) {
    raise_error(
      "`samples` goes only with a list of matrices: this `data` has its own sample table.", parameter = "samples"
    )
  }
  if (isS4(data) && methods::is(data, "MultiAssayExperiment")) {
    return(cohort_from_experiments(data, assay, replicates))
  }
  if (!is.null(assay)) {
    raise_error(
      "`assay` goes only with a MultiAssayExperiment.",
      hint = "For an h5mu file, give `layer` when you fit.", parameter = "assay", value = assay
    )
  }
  if (inherits(data, "oi_cohort")) {
    data
  } else if (is_string(data)) {
    cohort_from_python(call_python("read_cohort", path = check_input_path(data, "data")))
  } else if (is_list) {
    cohort_from_list(data, samples)
  } else {
    hint <- "Give a named list of matrices, such as `list(rna = x)`, a MultiAssayExperiment, or an h5mu file's path."
    raise_class_error("data", data, hint)
  }
}

set_design <- function(cohort, label, groups) {
  roles <- Filter(Negate(is.null), list(label = label, groups = groups))
  for (role in names(roles)) {
    value <- roles[[role]]
    if (role == "groups" && identical(value, FALSE)) {
      cohort$groups <- FALSE
    } else if (is_string(value) && is.null(names(value))) {
      cohort[[role]] <- match_choice(value, names(cohort$samples), role)
    } else {
      cohort[[role]] <- make_column_name(cohort, role)
      cohort$samples[[cohort[[role]]]] <- align_to_samples(cohort, value, role)
    }
  }
  for (name in c(cohort$label, get_groups_column(cohort))) {
    cohort$samples[[name]] <- replace_blanks_with_na(cohort$samples[[name]])
  }
  if (!is.null(cohort$label)) {
    cohort$samples[[cohort$label]] <- as_factor(cohort$samples[[cohort$label]])
  }
  cohort
}

# `groups` is FALSE if the user declared all samples independent.
get_groups_column <- function(cohort) {
  if (is.character(cohort$groups)) cohort$groups
}

# `read.csv()` reads an empty cell of text as "".
replace_blanks_with_na <- function(values) {
  is_blank <- function(text) grepl("^[\\h\\v]*$", text, perl = TRUE)
  if (is.factor(values)) {
    levels(values)[is_blank(levels(values))] <- NA
  } else if (is.character(values)) {
    values[is_blank(values)] <- NA
  }
  values
}

make_column_name <- function(cohort, name) {
  utils::tail(make.unique(c(names(cohort$samples), name), "_"), 1)
}

align_to_samples <- function(cohort, values, parameter) {
  rows <- rownames(cohort$samples)
  if (!is.atomic(values) || length(dim(values)) > 1) {
    raise_class_error(parameter, values, "Give a column's name, or a vector.")
  }
  if (!is.null(names(values))) {
    if (!has_unique_names(values) || !any(names(values) %in% rows)) {
      raise_error(
        "`", parameter, "` has the names ", format_names(names(values), 3),
        ", but needs each once, from the samples ", format_names(rows, 3), ".",
        hint = "To match by position, `unname()` it.", parameter = parameter
      )
    }
    if (cohort$numbered && length(values) == length(rows) && !identical(names(values), rows)) {
      raise_error(
        "`", parameter, "` has the names ", format_names(names(values), 3),
        ", which may be row numbers left from sorting, and the samples have only numbers.",
        hint = "Set real names in every input, or `unname()` it to match by position.", parameter = parameter
      )
    }
    return(unname(values[match(rows, names(values))]))
  }
  check_positions_allowed(cohort, parameter)
  if (length(values) != length(rows)) {
    raise_error(
      "`", parameter, "` has ", length(values), " values, for ", length(rows), " samples.",
      hint = "Give one for each.", parameter = parameter
    )
  }
  values
}

check_positions_allowed <- function(cohort, parameter) {
  if (!cohort$in_order) {
    raise_error(
      "`", parameter, "` goes by position, but the inputs differ in their samples or in their order.",
      hint = "Give it the samples' names, or make it a column of the sample table.", parameter = parameter
    )
  }
}

# The names of the samples in `selection`, in the cohort's order.
select_samples <- function(cohort, selection, parameter) {
  rows <- rownames(cohort$samples)
  if (is_string(selection) && selection %in% names(cohort$samples)) {
    selection <- stats::setNames(cohort$samples[[selection]], rows)
    if (!is.logical(selection)) {
      raise_error(
        "`", parameter, "` names a column that is not logical.",
        hint = "Compare to make one: `samples$split == \"train\"`.", parameter = parameter
      )
    }
  }
  if (is.logical(selection)) {
    return(rows[align_to_samples(cohort, selection, parameter) %in% TRUE])
  }
  if (is.numeric(selection)) {
    check_positions_allowed(cohort, parameter)
    if (!all(selection %in% seq_along(rows)) && !all(-selection %in% seq_along(rows))) {
      raise_error(
        "`", parameter, "` must hold positions from 1 to ", length(rows), ", all positive or all negative.",
        parameter = parameter, value = selection
      )
    }
    selection <- rows[selection]
  }
  if (!all(selection %in% rows)) {
    raise_error(
      "`", parameter, "` holds ", format_names(setdiff(selection, rows)), ", but the samples are ",
      format_names(rows, 3), ".", parameter = parameter, value = selection
    )
  }
  if (anyDuplicated(selection)) {
    raise_error(
      "`", parameter, "` selects ", format_duplicates(selection), " more than once.", parameter = parameter,
      value = selection
    )
  }
  rows[rows %in% selection]
}

#' @export
`[.oi_cohort` <- function(x, i, ...) {
  rows <- select_samples(x, i, "i")
  if (!length(rows)) {
    raise_error("`i` selects no sample.", parameter = "i")
  }
  x$samples <- x$samples[rows, , drop = FALSE]
  for (name in names(x$modalities)) {
    is_selected <- rownames(x$modalities[[name]]) %in% rows
    take_rows <- function(values) values[is_selected, , drop = FALSE]
    x$modalities[[name]] <- if (any(is_selected)) take_rows(x$modalities[[name]])
    if (length(x$stored[[name]]$layers)) {
      x$stored[[name]]$layers <- lapply(x$stored[[name]]$layers, take_rows)
    }
  }
  x
}

#' @export
as.data.frame.oi_cohort <- function(x, ...) {
  x$samples
}

#' @export
summary.oi_cohort <- function(object, ...) {
  count_by_modality <- function(count) vapply(object$modalities, count, 0, USE.NAMES = FALSE)
  data.frame(
    modality = names(object$modalities), samples = count_by_modality(nrow), features = count_by_modality(ncol),
    missing_cells = count_by_modality(function(values) sum(is.na(values)))
  )
}

#' @export
print.oi_cohort <- function(x, ...) {
  cat("A cohort of", nrow(x$samples), "samples\n")
  print(summary(x), row.names = FALSE)
  if (!is.null(x$label)) {
    class_counts <- table(x$samples[[x$label]], useNA = "ifany")
    print_wrapped("Label '", x$label, "': ", paste0(names(class_counts), " (", class_counts, ")", collapse = ", "))
  }
  if (!is.null(get_groups_column(x))) {
    print_wrapped("Groups '", x$groups, "': ", nlevels(factor(x$samples[[x$groups]])), " subjects")
  }
  invisible(x)
}
