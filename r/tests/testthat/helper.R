# Skip the test if a dependency is missing, or fail if the environment variable requires it.
skip_unless_available <- function(is_available, dependency, variable) {
  if (!is_available && nzchar(Sys.getenv(variable))) {
    stop(variable, " is set, but ", dependency, " is missing.")
  }
  testthat::skip_if_not(is_available, paste(dependency, "is missing"))
}

skip_without_python <- function() skip_unless_available(oi_available(), "The Python package", "OMICSINT_REQUIRE_PYTHON")

skip_without_rpy2 <- function() {
  skip_without_python()
  skip_unless_available(call_python("check_dependencies")$rpy2[[1]], "rpy2", "OMICSINT_REQUIRE_R")
}

skip_without_experiments <- function() {
  is_available <- requireNamespace("MultiAssayExperiment", quietly = TRUE)
  skip_unless_available(is_available, "MultiAssayExperiment", "OMICSINT_REQUIRE_R")
}

# The first three features of each modality differ between the classes. The levels are not in alphabetical order.
status <- factor(rep(c("well", "ill"), 20), c("well", "ill"))
modalities <- withr::with_seed(1, lapply(c(rna = 20, protein = 6), function(feature_count) {
  values <- matrix(rnorm(40 * feature_count), 40)
  dimnames(values) <- list(paste0("s", 1:40), paste0("g", seq_len(feature_count)))
  values[status == "ill", 1:3] <- values[status == "ill", 1:3] + 2
  values
}))
cohort <- oi_cohort(modalities, status)

# Results that several tests read, each computed once.
result_cache <- new.env()
get_shared_result <- function(name) {
  skip_without_python()
  if (is.null(result_cache[[name]])) {
    result_cache[[name]] <- switch(name,
      fit = oi_fit(cohort, model = "ida", cv = 2, subset = 1:30),
      audit = oi_audit(cohort),
      evaluation = oi_evaluate(cohort, methods = list(plain = "ridge", light = fast_ridge), cv = 2, n_repeats = 1),
      ranking = oi_rank(cohort, model = fast_ridge, n_bootstraps = 4),
      enrichment = oi_enrich(
        get_shared_result("ranking"), list(first = paste0("g", 1:5), last = paste0("g", 15:20), one = "g1"),
        mods = "rna", n_top = 3, max_q = NULL
      )
    )
  }
  result_cache[[name]]
}
fast_ridge <- oi_method("ridge", cv = 2)

run_python <- function(code, ...) {
  scope <- reticulate::dict(..., convert = FALSE)
  builtins <- reticulate::import_builtins(convert = FALSE)
  preamble <- c("import warnings, numpy as np, omicsint as oi", "with warnings.catch_warnings(action='ignore'):")
  builtins$exec(paste(c(preamble, paste0("  ", code)), collapse = "\n"), scope)
  reticulate::py_to_r(scope$get("result"))
}

run_new_r_session <- function(code, variables = character()) {
  script <- withr::local_tempfile(fileext = ".R", lines = c("library(omicsint)", code))
  withr::local_envvar(c(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep), R_TESTS = "", variables))
  system2(file.path(R.home("bin"), "Rscript"), shQuote(script), stdout = TRUE, stderr = TRUE)
}

expect_omicsint_error <- function(object, regexp) testthat::expect_error(object, regexp, class = "omicsint_error")
