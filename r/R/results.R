#' Results
#'
#' A result is a plain list. `tables` holds its data frames, `cohort` the data that it came from, and `state` and
#' `model` the bytes from which Python draws and predicts. `print()` and `summary()` need no Python.
#'
#' The plots are drawn by matplotlib, and shown as an image on the current device.
#'
#' | Result | `type` |
#' |---|---|
#' | Fit | `"discriminants"`, `"correlation"`, `"loss"`, `"kernel_weights"`, `"kernel_similarity"`, and the curves |
#' | Panel | `"panel"`, and those of a fit |
#' | Evaluation | `"comparison"`, `"modality_gain"`, and the curves |
#' | Ranking | `"ranking"`, `"stability"`, `"top_features"`, `"heatmap"`, `"feature_correlation"` |
#' | Enrichment | `"enrichment"` |
#'
#' `"loss"` is for networks, and the two kernel plots for MKL.
#' The curves are `"roc"`, `"precision_recall"`, `"calibration"` and `"confusion"`. They use held-out samples only.
#'
#' @param x,object A result.
#' @param table The name of a table; by default the first.
#' @param row.names,optional Not used.
#' @param type The plot; by default the first in its row above.
#' @param file A file to draw to instead, such as a PDF or SVG.
#' @param overwrite Whether an existing `file` may be replaced.
#' @param ... For `plot()`, arguments of the Python plot, such as `mods`, `color`, `n_top` or `method`.
#' @return `as.data.frame()` gives the table, `summary()` a list of the main tables, and `plot()` `x`, invisibly.
#' @examplesIf oi_available()
#' fit <- oi_fit(list(sepal = iris[1:2], petal = iris[3:4]), iris$Species, "ridge", subset = seq(1, 150, by = 2))
#' head(as.data.frame(fit))
#' plot(fit, "confusion")
#' @name oi_result
NULL

new_result <- function(reply, class, cohort) {
  reply$tables <- tables_from_python(reply$tables, cohort)
  structure(c(reply, list(cohort = cohort)), class = c(class, "oi_result"))
}

tables_from_python <- function(tables, cohort) {
  tables <- lapply(Filter(length, tables), table_from_python)
  for (name in intersect(c("predictions", "embedding"), names(tables))) {
    rows <- match(rownames(cohort$samples), tables[[name]]$sample)
    tables[[name]] <- `rownames<-`(tables[[name]][rows, , drop = FALSE], NULL)
  }
  # R compares two factors only if their levels are the same.
  match_levels <- function(values, reference) {
    values <- as.character(values)
    factor(values, union(levels(reference), values[!is.na(values)]), ordered = is.ordered(reference))
  }
  if (!is.null(tables$predictions)) {
    tables$predictions$label <- match_levels(tables$predictions$label, tables$predictions$pred)
  }
  if (!is.null(tables$out_of_fold) && !is.null(cohort$label)) {
    columns <- c("label", "pred")
    tables$out_of_fold[columns] <- lapply(tables$out_of_fold[columns], match_levels, cohort$samples[[cohort$label]])
  }
  tables
}

# The data from which Python restores a result, preceded by those of the ranking that it depends on.
get_result_slots <- function(result) {
  if (is.null(result[["state"]])) {
    raise_error("A model from a file has no cohort, so it can only predict.")
  }
  result_slots <- list(name = result[["name"]], state = result[["state"]], model = result[["model"]])
  c(if (!is.null(result[["ranking"]])) get_result_slots(result[["ranking"]]), list(result_slots))
}

#' @rdname oi_result
#' @export
as.data.frame.oi_result <- function(x, row.names = NULL, optional = FALSE, ..., # nolint: object_name_linter.
                                    table = names(x$tables)) {
  get_result_slots(x)
  if (!is.null(row.names)) {
    raise_error(
      "To choose a table, name the argument: `table = ", deparse(row.names, nlines = 1), "`.",
      parameter = "row.names", value = row.names
    )
  }
  x$tables[[match_choice(table, names(x$tables), "table")]]
}

#' @rdname oi_result
#' @export
plot.oi_result <- function(x, type = NULL, ..., file = NULL, overwrite = FALSE) {
  curves <- c("roc", "precision_recall", "calibration", "confusion")
  types <- list(
    oi_panel = "panel",
    oi_fit = c(
      "discriminants", "correlation", if (!is.null(x$tables$history)) "loss",
      if (!is.null(x$tables$kernel_weights)) c("kernel_weights", "kernel_similarity"), curves
    ),
    oi_evaluation = c("comparison", "modality_gain", curves),
    oi_ranking = c("ranking", "stability", "top_features", "heatmap", "feature_correlation"),
    oi_enrichment = "enrichment"
  )
  types <- unlist(types[class(x)], use.names = FALSE)
  if (is.null(types)) {
    raise_error("An audit has no plot.", hint = "Print it, or use `as.data.frame()`.", parameter = "x")
  }
  path <- if (is.null(file)) withr::local_tempfile(fileext = ".png") else check_output_path(file, overwrite, "file")
  call_python(
    "save_plot", results = get_result_slots(x), kind = match_choice(type %||% types, types, "type"),
    cohort = cohort_to_python(x$cohort), path = path, settings = settings_to_python(list(...))
  )
  if (is.null(file)) {
    image <- png::readPNG(path, native = TRUE)
    withr::local_par(mar = rep(0, 4))
    graphics::plot.new()
    graphics::plot.window(c(0, ncol(image)), c(0, nrow(image)), asp = 1, xaxs = "i", yaxs = "i")
    graphics::rasterImage(image, 0, 0, ncol(image), nrow(image))
  }
  invisible(x)
}
