#' Save and load a model file
#'
#' The file is the one that Python's `save_model` and `load_model` and the command line use. It holds the model alone,
#' whereas [saveRDS()] of a fit keeps its whole cohort too. Kernel models and MOGONET hold their training measurements
#' either way.
#'
#' @param fit The result of [oi_fit()], [oi_panel()] or `oi_load_model()`.
#' @param path A file name, by convention `*.omicsint`.
#' @param overwrite Whether an existing file may be replaced. If writing fails, it stays whole.
#' @return `oi_save_model()` gives `path`, invisibly. `oi_load_model()` gives an `oi_fit` for [predict.oi_fit()].
#' @examplesIf oi_available()
#' fit <- oi_fit(list(sepal = iris[1:2], petal = iris[3:4]), iris$Species, "ridge")
#' path <- oi_save_model(fit, tempfile(fileext = ".omicsint"))
#' oi_load_model(path)
#' @export
oi_save_model <- function(fit, path, overwrite = FALSE) {
  if (!inherits(fit, "oi_fit")) {
    raise_class_error("fit", fit, "Give the result of `oi_fit()` or `oi_panel()`.")
  }
  call_python("save_model", model = fit$model, path = check_output_path(path, overwrite))
  invisible(path)
}

#' @rdname oi_save_model
#' @export
oi_load_model <- function(path) {
  structure(call_python("load_model", path = check_input_path(path)), class = c("oi_fit", "oi_result"))
}

#' Write results to a report, or to an h5mu file
#'
#' `oi_report()` writes one self-contained HTML file that opens with the conclusion. `oi_write_h5mu()` writes the cohort
#' and its results for Python.
#'
#' @param results A result, or a list of results of one cohort. `oi_write_h5mu()` also takes a cohort.
#' @param path A file name.
#' @param overwrite Whether an existing file may be replaced. If writing fails, it stays whole.
#' @param ... Further arguments of Python's `report`, such as `title`.
#' @return `path`, invisibly.
#' @examplesIf oi_available()
#' cohort <- oi_cohort(list(sepal = iris[1:2], petal = iris[3:4]), iris$Species)
#' audit <- oi_audit(cohort)
#' oi_report(list(audit), tempfile(fileext = ".html"))
#' oi_write_h5mu(audit, tempfile(fileext = ".h5mu"))
#' @export
oi_report <- function(results, path, overwrite = FALSE, ...) {
  output_path <- check_output_path(path, overwrite)
  combined <- combine_results(results)
  settings <- settings_to_python(list(overwrite = isTRUE(overwrite), ...))
  call_python(
    "write_report", cohort = combined$cohort, results = combined$slots, path = output_path, settings = settings
  )
  invisible(path)
}

#' @rdname oi_report
#' @export
oi_write_h5mu <- function(results, path, overwrite = FALSE) {
  output_path <- check_output_path(path, overwrite)
  combined <- if (inherits(results, "oi_cohort")) list(cohort = cohort_to_python(results)) else combine_results(results)
  call_python("write_h5mu", cohort = combined$cohort, results = as.list(combined$slots), path = output_path)
  invisible(path)
}

combine_results <- function(results) {
  if (inherits(results, "oi_result")) {
    results <- list(results)
  }
  if (!is.list(results) || !length(results) || !all(vapply(results, inherits, TRUE, "oi_result"))) {
    raise_error(
      "`results` must be a list of results, such as `list(audit, evaluation, fit)`.", parameter = "results"
    )
  }
  result_slots <- unique(do.call(c, lapply(unname(results), get_result_slots)))
  keys <- vapply(result_slots, `[[`, "", "name")
  if (anyDuplicated(keys)) {
    raise_error(
      "Several results are called ", format_duplicates(keys), ".",
      hint = "Make each with its own `name`.", parameter = "results"
    )
  }
  list(cohort = cohort_to_python(Reduce(merge_cohorts, lapply(results, `[[`, "cohort"))), slots = result_slots)
}

# Results may have added columns to their copies of a cohort, or converted one to a factor.
merge_cohorts <- function(cohort, other) {
  is_same_cohort <- identical(cohort$modalities, other$modalities) &&
    identical(rownames(cohort$samples), rownames(other$samples))
  if (!is_same_cohort) {
    raise_error(
      "The results come from different cohorts.",
      hint = "Make them all from one, and choose samples with `subset`.", parameter = "results"
    )
  }
  for (name in names(other$samples)) {
    column <- cohort$samples[[name]]
    other_column <- other$samples[[name]]
    texts <- lapply(list(column, other_column), function(values) replace_blanks_with_na(as.character(values)))
    if (!is.null(column) && !identical(texts[[1]], texts[[2]])) {
      raise_error(
        "The results' cohorts differ in '", name, "'.",
        hint = "Give each version its own column of the sample table.", parameter = "results"
      )
    }
    if (!is.factor(column)) {
      cohort$samples[[name]] <- other_column
    }
  }
  for (role in c("label", "groups")) {
    cohort[[role]] <- cohort[[role]] %||% other[[role]]
  }
  set_design(cohort, NULL, NULL)
}
