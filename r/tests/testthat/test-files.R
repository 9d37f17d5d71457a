test_that("a fit survives saveRDS and a new process, which needs Python only to predict", {
  path <- withr::local_tempfile(fileext = ".rds")
  saveRDS(list(fit = get_shared_result("fit"), modalities = modalities), path)
  output <- run_new_r_session(c(
    sprintf("saved <- readRDS(path <- %s)", deparse(path)),
    "print(summary(saved$fit))",
    "stopifnot(!reticulate::py_available())",
    "saveRDS(predict(saved$fit, saved$modalities, 'prob'), path)"
  ), c(RETICULATE_PYTHON = reticulate::py_exe()))
  expect_match(output, "fitted on 30 samples", all = FALSE)
  expect_equal(readRDS(path), predict(get_shared_result("fit"), type = "prob"))
})

test_that("a model from R predicts the same in Python", {
  model <- oi_save_model(get_shared_result("fit"), withr::local_tempfile(fileext = ".omicsint"))
  data <- oi_write_h5mu(cohort, withr::local_tempfile(fileext = ".h5mu"))
  code <- "m = oi.read_h5mu(data); oi.tl.predict(m, oi.load_model(model)); result = m.obsm['predict_proba']"
  expected <- unname(predict(get_shared_result("fit"), type = "prob")[, c("ill", "well")])
  expect_equal(run_python(code, model = model, data = data), expected)
  expect_omicsint_error(oi_save_model(get_shared_result("fit"), model), "overwrite = TRUE")
  expect_omicsint_error(oi_load_model(data), "not a model file")
})

test_that("a model from Python predicts the same in R, from raw matrices or from a preprocessed file", {
  skip_without_python()
  model <- withr::local_tempfile(fileext = ".omicsint")
  data <- oi_write_h5mu(cohort, withr::local_tempfile(fileext = ".h5mu"))
  expected <- run_python(c(
    "m = oi.read_h5mu(data)",
    "m.obs['label'] = m.obs['label'] == 'ill'",
    "m['rna'].layers['tenfold'] = m['rna'].X * 10",
    "oi.pp.scale(m, mods='rna', layer='tenfold')",
    "oi.tl.ida(m, cv=2, layer={'rna': 'tenfold'})",
    "oi.save_model(oi.get.model(m), model); m.write_h5mu(data); result = m.obsm['ida_proba']"
  ), model = model, data = data)
  dimnames(expected) <- list(rownames(modalities$rna), c("FALSE", "TRUE"))
  fit <- oi_load_model(model)
  expect_equal(predict(fit, list(rna = modalities$rna * 10, protein = modalities$protein), "prob"), expected)
  expect_equal(predict(fit, oi_cohort(data)[1:5], "prob"), expected[1:5, ])
  expect_equal(predict(oi_fit(data, model = "ida", cv = 2, layer = c(rna = "tenfold")), type = "prob"), expected)
  expect_omicsint_error(predict(fit), "Give `newdata`")
  expect_omicsint_error(plot(fit), "can only predict")
})

test_that("every kind of column survives a round trip through Python, with its NA", {
  skip_without_python()
  table <- data.frame(
    count = c(1L, NA, 3L), flag = c(NA, TRUE, FALSE), size = c(0.5, 1, NA), text = factor(c("NA", NA, "\u00e9=$a$")),
    grade = factor(c("low", "high", NA), c("low", "mid", "high"), ordered = TRUE), row.names = c("s1", "s2", "s3")
  )
  sparse <- Matrix::Matrix(replace(modalities$rna[1:3, ], 1:2, c(0, NA)), sparse = TRUE)
  actual <- oi_cohort(list(rna = sparse, one = modalities$protein[2, 1, drop = FALSE]), "grade", table)
  path <- oi_write_h5mu(actual, withr::local_tempfile(fileext = ".h5mu"))
  expect_equal(run_python("result = oi.read_h5mu(path).obs.isna().sum().tolist()", path = path), rep(1, 5))
  restored <- oi_cohort(path)
  expect_identical(restored$samples, table)
  expect_equal(restored[TRUE | 1:3]$modalities, actual$modalities)
})

test_that("results of one cohort share a report and a file", {
  results <- lapply(c("audit", "evaluation", "fit", "ranking", "enrichment"), get_shared_result)
  path <- oi_report(results[1:2], withr::local_tempfile(fileext = ".html"), title = "Ill & well")
  expect_match(readLines(path, warn = FALSE), "Ill &amp; well", all = FALSE)
  expect_match(readLines(path, warn = FALSE), "light", all = FALSE)
  expect_omicsint_error(oi_report(results, path), "overwrite = TRUE")
  file <- oi_write_h5mu(results, withr::local_tempfile(fileext = ".h5mu"))
  code <- "m = oi.read_h5mu(file); oi.get.model(m); oi.get.enrich(m); result = oi.get.scores(m)['auc'].tolist()"
  expect_equal(run_python(code, file = file), as.data.frame(get_shared_result("evaluation"))$auc)
})

test_that("incompatible results are refused", {
  write_report <- function(other) oi_report(list(get_shared_result("audit"), other), tempfile(fileext = ".html"))
  expect_omicsint_error(write_report(oi_audit(cohort, mods = "rna")), "called 'audit'")
  expect_omicsint_error(write_report(oi_audit(cohort[1:30], name = "part")), "different cohorts")
  expect_omicsint_error(write_report(oi_audit(modalities, rev(status), name = "other")), "differ in 'label'")
})
