#' Fit a classifier
#'
#' Fits on the labelled samples in `subset`, and predicts every sample. To learn how well it predicts, use
#' [oi_evaluate()].
#'
#' @param data A cohort, or anything that [oi_cohort()] takes.
#' @param label,groups As in [oi_cohort()]. By default those of the cohort.
#' @param model The method: `"deep_ida"`, `"ida"`, `"sida"`, `"mkl"`, `"deep_mkl"`, `"auto"`, a variant such as
#'   `"mkl_semkl_r"`, a comparison method such as `"elastic_net"` or `"random_forest"`, or the result of [oi_method()].
#'   An unknown name gives an error that lists them all.
#' @param ... Further arguments of the Python tool, by name. All take `mods` (the modalities to use), `covariates`
#'   (columns of the sample table to use as predictors) and `layer`, and all but the audit take `positive` and
#'   `progress`. An unknown name gives an error that lists the others. Whole numbers need no `L`, and a setting for
#'   each modality is a named vector or list.
#' @param subset The samples whose labels may be read: a logical vector, positions, sample names, or the name of a
#'   logical column. By default all.
#' @param seed The seed. R's own random numbers are neither used nor changed, so `set.seed()` has no effect.
#' @param name What the report calls the result. Two results of one kind need different names to share a report.
#' @return An [oi_result] of class `oi_fit`. Its tables are `predictions` (see [predict.oi_fit()]), `embedding`, and
#'   the method's own, such as `weights`, `kernel_weights` or `loadings`.
#' @examplesIf oi_available()
#' blocks <- list(sepal = iris[1:2], petal = iris[3:4])
#' fit <- oi_fit(blocks, iris$Species, "ridge", subset = seq(1, 150, by = 2))
#' summary(fit)
#' @export
oi_fit <- function(data, label = NULL, model = "deep_ida", ..., subset = NULL, groups = NULL, seed = 0, name = NULL) {
  settings <- list(...)
  if (inherits(model, "oi_spec") && model$kind == "method") {
    settings <- c(model$settings, settings)
    model <- model$name
  }
  if (!is_string(model)) {
    raise_error(
      "`model` must be one method's name, such as \"deep_ida\", or the result of `oi_method()`.",
      parameter = "model"
    )
  }
  cohort <- set_design(as_cohort(data), label, groups)
  run_tool("fit", "oi_fit", cohort, c(list(model = model), settings), subset, seed, name)
}

#' Compare methods on samples that no fit has seen
#'
#' Fits each method afresh in each fold, and tells whether anything predicts the label, which method does it best, and
#' what each modality adds.
#'
#' @inheritParams oi_fit
#' @param methods Names of methods (see [oi_fit()]), or a list of names and results of [oi_method()]. The list's names,
#'   if any, name the methods. By default `"deep_ida"`, `"mkl"` and `"elastic_net"`.
#' @param ... As in [oi_fit()]; also `n_repeats`, `metric`, `n_permutations`, `modality_model`, `checkpoint`, and
#'   `n_jobs`, the number of processes.
#' @param cv A number of folds; or a column's name, or a vector, that holds each sample's fold or marks the training
#'   samples by `TRUE`.
#' @param test Another cohort to test on instead, with the same label.
#' @return An [oi_result] of class `oi_evaluation`, with a `conclusion` in words and the tables `scores`,
#'   `differences`, `modality_gains` and `out_of_fold`.
#' @examplesIf oi_available()
#' blocks <- list(sepal = iris[1:2], petal = iris[3:4])
#' oi_evaluate(blocks, iris$Species, "ridge", cv = 3, n_repeats = 1, modality_model = NULL)
#' @export
oi_evaluate <- function(data, label = NULL, methods = NULL, ..., cv = 5, test = NULL, subset = NULL, groups = NULL,
                        seed = 0, name = NULL) {
  cohort <- set_design(as_cohort(data), label, groups)
  if (length(cv) > 1 || is.list(cv)) {
    folds <- align_to_samples(cohort, cv, "cv")
    cv <- make_column_name(cohort, "cv")
    cohort$samples[[cv]] <- folds
  }
  if (!is.null(test)) {
    test <- align_to_training(as_cohort(test), cohort)
  }
  run_tool("evaluate", "oi_evaluation", cohort, list(methods = methods, cv = cv, test = test, ...), subset, seed, name)
}

# Copy the label of `other` to the column name that it has in the training `cohort`, which is the one Python reads.
align_to_training <- function(other, cohort) {
  check_numbered_features(other, cohort)
  if (is.null(cohort$label)) {
    return(other)
  }
  if (!cohort$label %in% names(other$samples) && !is.null(other$label)) {
    other$samples[[cohort$label]] <- other$samples[[other$label]]
  }
  if (cohort$label %in% names(other$samples)) set_design(other, cohort$label, NULL) else other
}

check_numbered_features <- function(other, cohort) {
  for (name in intersect(names(other$modalities), names(cohort$modalities))) {
    training_features <- colnames(cohort$modalities[[name]])
    features <- colnames(other$modalities[[name]])
    has_default_names <- function(names) identical(names, make_feature_names(length(names)))
    is_unnamed <- has_default_names(training_features) && has_default_names(features)
    if (is_unnamed && length(features) != length(training_features)) {
      raise_error(
        "Modality '", name, "' has ", length(features), " unnamed features, and had ", length(training_features),
        " in training.",
        hint = "Give the same columns in the same order, or name them."
      )
    }
  }
}

#' Audit a cohort before any fit
#'
#' Looks for what would make a fit fail or mislead: swapped or duplicated samples, confounded batches, features that
#' determine the label, and more.
#'
#' @inheritParams oi_fit
#' @param ... As in [oi_fit()]; also `batch`, the columns that say how the samples were collected or measured.
#' @return An [oi_result] of class `oi_audit`, with the table `findings`, the most severe first.
#' @examplesIf oi_available()
#' oi_audit(list(sepal = iris[1:2], petal = iris[3:4]), iris$Species)
#' @export
oi_audit <- function(data, label = NULL, ..., subset = NULL, groups = NULL, seed = 0, name = NULL) {
  run_tool("audit", "oi_audit", set_design(as_cohort(data), label, groups), list(...), subset, seed, name)
}

#' Find biomarkers
#'
#' `oi_rank()` ranks each modality's features, with q-values. `oi_panel()` finds the fewest features that predict as
#' well as all of them, ranking afresh in every fold, and fits a model on those. `oi_enrich()` tests whether gene sets
#' hold more of a ranking's top features than their share of the measured ones.
#'
#' @inheritParams oi_fit
#' @param ... As in [oi_fit()]. `oi_rank()` also takes `method`, `score`, `n_bootstraps`, `checkpoint` and `n_jobs`,
#'   and `oi_panel()` takes `sizes`, `tolerance`, `cv`, `n_repeats` and the last three of those. `oi_enrich()` takes
#'   only `mods`, `n_top`, `max_q`, `names`, `min_size` and `max_size`.
#' @param ranking The result of `oi_rank()`.
#' @param gene_sets A named list of character vectors, or the path of a GMT file.
#' @return An [oi_result]: an `oi_ranking` with the table `ranking`; an `oi_panel`, which is also an `oi_fit`, with
#'   `features` and `curve`; or an `oi_enrichment` with `enrichment` and `lists`.
#' @examplesIf oi_available()
#' set.seed(1)
#' status <- gl(2, 20, labels = c("control", "case"))
#' rna <- matrix(rnorm(40 * 30), 40, dimnames = list(paste0("s", 1:40), paste0("gene", 1:30)))
#' rna[status == "case", 1:3] <- rna[status == "case", 1:3] + 2
#'
#' ranking <- oi_rank(list(rna = rna), status, "ridge", n_bootstraps = 5)
#' ranking
#' oi_enrich(ranking, list(first = paste0("gene", 1:5), last = paste0("gene", 21:30)), max_q = NULL)
#' oi_panel(list(rna = rna), status, "ridge", sizes = 3, cv = 2, n_bootstraps = 2)
#' @export
oi_rank <- function(data, label = NULL, model = "deep_ida", ..., subset = NULL, groups = NULL, seed = 0, name = NULL) {
  cohort <- set_design(as_cohort(data), label, groups)
  run_tool("rank_features", "oi_ranking", cohort, list(model = model, ...), subset, seed, name)
}

#' @rdname oi_rank
#' @export
oi_panel <- function(data, label = NULL, model = "deep_ida", ..., subset = NULL, groups = NULL, seed = 0, name = NULL) {
  cohort <- set_design(as_cohort(data), label, groups)
  run_tool("panel", c("oi_panel", "oi_fit"), cohort, list(model = model, ...), subset, seed, name)
}

#' @rdname oi_rank
#' @export
oi_enrich <- function(ranking, gene_sets, ..., name = NULL) {
  if (!inherits(ranking, "oi_ranking")) {
    raise_class_error("ranking", ranking, "Give the result of `oi_rank()`.")
  }
  if (is_string(gene_sets)) {
    gene_sets <- check_input_path(gene_sets, "gene_sets")
  } else if (is.list(gene_sets) && !is.data.frame(gene_sets) && has_unique_names(gene_sets)) {
    gene_sets <- lapply(gene_sets, function(genes) as.list(as.character(genes[!is.na(genes)])))
  } else {
    raise_error(
      "`gene_sets` must be a GMT file's path or a list with unique names, such as `split(genes, sets)` gives.",
      parameter = "gene_sets"
    )
  }
  settings <- c(settings_to_python(c(list(...), key_added = name)), list(gene_sets = gene_sets))
  reply <- call_python(
    "run_tool", tool = "enrich", cohort = cohort_to_python(ranking$cohort), subset = NULL, settings = settings,
    results = get_result_slots(ranking)
  )
  new_result(c(reply, list(ranking = ranking)), "oi_enrichment", ranking$cohort)
}

run_tool <- function(tool, class, cohort, settings, subset, seed, name) {
  r_names <- c(mask_obs = "subset", random_state = "seed", key_added = "name")
  for (python_name in intersect(names(r_names), names(settings))) {
    raise_error("In R, `", python_name, "` is called `", r_names[[python_name]], "`.", parameter = python_name)
  }
  subset <- if (!is.null(subset)) as.list(select_samples(cohort, subset, "subset"))
  settings <- settings_to_python(c(settings, list(random_state = seed), key_added = name))
  reply <- call_python(
    "run_tool", tool = tool, cohort = cohort_to_python(cohort), subset = subset, settings = settings, results = list()
  )
  cohort$in_order <- cohort$one_order
  new_result(reply, class, cohort)
}

#' Describe a method, a kernel or a preprocessing step
#'
#' These stand for objects of the Python package, and are checked when they are used. A method goes wherever a method's
#' name does, a kernel in `kernels`, and a step in `preprocess`, which is learned inside every fit.
#'
#' @param .name A method's name, as in [oi_fit()]; a kernel, such as `"Linear"`, `"RBF"`, `"Polynomial"` or
#'   `"BrayCurtis"`; or a step, such as `"Log"`, `"CLR"`, `"BoxCox"`, `"VarianceFilter"` or `"AnovaScreen"`.
#' @param ... Its settings, by name.
#' @return A list of class `oi_spec`.
#' @examples
#' oi_method("mkl", kernels = oi_kernel("RBF", width = 1), preprocess = list(rna = oi_step("VarianceFilter", k = 50)))
#' @export
oi_method <- function(.name, ...) new_spec("method", .name, list(...))

#' @rdname oi_method
#' @export
oi_kernel <- function(.name, ...) new_spec("kernel", .name, list(...))

#' @rdname oi_method
#' @export
oi_step <- function(.name, ...) new_spec("step", .name, list(...))

new_spec <- function(kind, name, settings) {
  if (!is_string(name)) {
    raise_error("Name one ", kind, ", as text.", parameter = ".name", value = name)
  }
  structure(list(kind = kind, name = name, settings = settings), class = "oi_spec")
}

#' @export
print.oi_spec <- function(x, ...) {
  suffix <- if (length(x$settings)) paste0(", with ", toString(names(x$settings)))
  print_wrapped("The ", x$kind, " '", x$name, "'", suffix)
  invisible(x)
}
