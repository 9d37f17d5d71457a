test_that("the doctor finds each part", {
  skip_without_python()
  checks <- oi_doctor()
  expect_equal(checks$status[checks$part %in% c("Python", "omicsint", "torch")], rep("ok", 3))
  expect_output(print(checks), "mixKernel")
})

test_that("without the Python package the doctor says what to do, and nothing is installed", {
  skip_without_python()
  home_directory <- withr::local_tempdir()
  system2(reticulate::py_exe(), c("-m venv --without-pip", shQuote(file.path(home_directory, "bare"))))
  initial_files <- list.files(home_directory, recursive = TRUE, all.files = TRUE, include.dirs = TRUE)
  output <- run_new_r_session(c(
    "Sys.unsetenv(c('RETICULATE_PYTHON', 'VIRTUAL_ENV', 'PYTHONPATH', 'RETICULATE_USE_MANAGED_VENV'))",
    sprintf("setwd(%s)", deparse(home_directory)),
    "Sys.setenv(HOME = getwd(), R_USER_CACHE_DIR = getwd(), PATH = paste0(getwd(), '/bare/bin:/usr/bin:/bin'))",
    "writeLines(oi_doctor()$detail); print(oi_available())"
  ))
  expect_match(output, "cannot import omicsint.*pip install", all = FALSE)
  expect_match(output, "FALSE", all = FALSE)
  expect_equal(list.files(home_directory, recursive = TRUE, all.files = TRUE, include.dirs = TRUE), initial_files)
})

test_that("the two packages may differ in their patch version only", {
  expect_no_error(check_version("0.1.3", "0.1.2"))
  expect_omicsint_error(check_version("0.10.0", "0.1.0"), "same release")
})

test_that("an old reticulate is named as the cause", {
  expect_omicsint_error(start_python("1.28"), "reticulate 1.28 is too old")
})

test_that("rpy2 calls back into the calling R process", {
  skip_without_rpy2()
  withr::local_options(omicsint.token = 271828)
  actual <- reticulate::import("omicsint._rbridge.session")$call_r(
    "function() c(Sys.getpid(), getOption('omicsint.token'))", reticulate::dict()
  )$value
  expect_equal(as.vector(actual), c(Sys.getpid(), 271828))
})

test_that("mixKernel gives the weights of the Python engine", {
  skip_without_rpy2()
  skip_if_not(call_python("check_dependencies")$mixKernel[[1]], "mixKernel is not installed")
  three_modalities <- list(first = modalities$rna[, 1:10], rest = modalities$rna[, 11:20], protein = modalities$protein)
  fit_statis <- function(engine) {
    oi_fit(three_modalities, status, "mkl", method = "statis", engine = engine, kernels = "linear", C = 1)
  }
  expect_equal(fit_statis("r")$tables$weights, fit_statis("python")$tables$weights)
})

test_that("engine = 'r' gives the weights of the Python engine, in this process and in workers", {
  skip_without_rpy2()
  skip_if_not(call_python("check_dependencies")$RMKL[[1]], "RMKL is not installed")
  make_semkl <- function(engine) oi_method("mkl", method = "semkl", engine = engine, kernels = "linear", C = 1, cv = 2)
  fit <- oi_fit(cohort, model = make_semkl("r"))
  expect_equal(fit$name, "mkl_semkl_r")
  expect_equal(fit$tables$weights, oi_fit(cohort, model = make_semkl("python"))$tables$weights, tolerance = 0.05)
  scores <- oi_evaluate(cohort, methods = make_semkl("r"), cv = 2, n_repeats = 1, modality_model = NULL, n_jobs = 2)
  expect_gt(as.data.frame(scores)$auc, 0.9)
})
