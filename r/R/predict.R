#' Predict new samples
#'
#' Modalities, features and covariates are matched by name, and any modality may be absent. A warning names the samples
#' that lie far outside the training data.
#'
#' @param object The result of [oi_fit()], [oi_panel()] or [oi_load_model()].
#' @param newdata A cohort, or anything that [oi_cohort()] takes. By default the cohort of the fit.
#' @param type What to return.
#' @param ... `coverage`, how often a prediction set is to hold the true class, by default 0.9; and `layer` and
#'   `replay`, for data from h5mu files.
#' @param samples If `newdata` is a list, a data frame about its samples, as in [oi_cohort()]. It holds the covariates.
#' @return By `type`, with the samples in the order of `newdata`:
#'   * `"table"`: a data frame with `sample`, `label`, `pred`, `train`, `held_out`, `prob_<class>`, the prediction
#'     `set` and its `set_size`, and `outlier`. Only the rows with `held_out` can show performance.
#'   * `"class"`: a named factor with the levels of the label.
#'   * `"prob"`: a matrix with a column for each class, in the order of the levels.
#'   * `"embedding"`: a matrix of scores.
#' @examplesIf oi_available()
#' cohort <- oi_cohort(list(sepal = iris[1:2], petal = iris[3:4]), iris$Species)
#' new <- c(1, 51, 101)
#' fit <- oi_fit(cohort[-new], model = "ridge")
#' predict(fit, cohort[new], type = "prob")
#' @export
predict.oi_fit <- function(object, newdata = NULL, type = c("table", "class", "prob", "embedding"), ...,
                           samples = NULL) {
  type <- match_choice(type, c("table", "class", "prob", "embedding"), "type")
  tables <- object$tables
  if (!is.null(newdata) || !is.null(samples) || ...length() || is.null(tables)) {
    if (is.null(newdata %||% object$cohort)) {
      raise_error("A model from a file has no cohort.", hint = "Give `newdata`.", parameter = "newdata")
    }
    cohort <- align_to_training(as_cohort(newdata %||% object$cohort, samples), object$cohort)
    settings <- settings_to_python(list(...))
    if (is.null(cohort$stored) && is.null(settings$layer)) {
      # Matrices have no layers, whichever the model was trained on.
      settings$layer <- lapply(cohort$modalities, function(values) NULL)
    }
    reply <- call_python("predict", model = object$model, cohort = cohort_to_python(cohort), settings = settings)
    tables <- tables_from_python(reply, cohort)
  }
  rows <- tables$predictions$sample
  switch(type,
    table = tables$predictions,
    class = stats::setNames(tables$predictions$pred, rows),
    prob = `dimnames<-`(as.matrix(tables$predictions[paste0("prob_", object$classes)]), list(rows, object$classes)),
    embedding = `rownames<-`(as.matrix(tables$embedding[-1]), rows)
  )
}
