# format-1/record.R saved these objects with version 0.1.1.
saved <- readRDS(test_path("format-1", "objects.rds"))

test_that("objects saved by 0.1.1 print and summarise", {
  expect_output(print(saved$cohort), "A cohort of 40 samples")
  expected_output <- c(
    ida = "IDA, fitted on 30 samples", mkl = "MKLClassifier, fitted on 30 samples", audit = "An audit of 40 samples",
    evaluation = "chance", ranking = "26 features", enrichment = "2 gene sets tested", panel = "fitted on 40 samples"
  )
  expect_named(saved$results, names(expected_output))
  for (name in names(expected_output)) {
    expect_output(print(saved$results[[name]]), expected_output[[name]])
    expect_output(print(summary(saved$results[[name]])), expected_output[[name]])
    expect_gt(nrow(as.data.frame(saved$results[[name]])), 0)
  }
})

test_that("models saved by 0.1.1 predict the recorded probabilities", {
  skip_without_python()
  for (name in c("ida", "mkl", "panel")) {
    fit <- saved$results[[name]]
    expected <- saved$probabilities[[name]]
    expect_equal(predict(fit, saved$modalities, "prob"), expected)
    expect_equal(predict(fit, saved$cohort, "prob")[rownames(expected), ], expected)
    path <- oi_save_model(fit, withr::local_tempfile(fileext = ".omicsint"))
    expect_equal(predict(oi_load_model(path), saved$modalities, "prob"), expected)
  }
})

test_that("a new fit replays the steps recorded in a cohort saved by 0.1.1", {
  skip_without_python()
  fit <- oi_fit(saved$cohort, model = "ida", cv = 2, subset = paste0("s", 1:30))
  replayed <- predict(fit, saved$modalities, "prob")
  expect_equal(replayed, predict(fit, saved$cohort, "prob")[rownames(replayed), ], tolerance = 1e-5)
})

test_that("results saved by 0.1.1 are plotted", {
  skip_without_python()
  plot_types <- list(
    ida = c("discriminants", "correlation", "roc"), mkl = c("kernel_weights", "kernel_similarity", "confusion"),
    evaluation = c("comparison", "modality_gain", "calibration"), ranking = c("ranking", "stability", "heatmap"),
    enrichment = "enrichment", panel = "panel"
  )
  for (name in names(plot_types)) {
    for (type in plot_types[[name]]) {
      path <- withr::local_tempfile(fileext = ".svg")
      plot(saved$results[[name]], type, file = path)
      expect_match(readLines(path, 5), "<svg", all = FALSE)
    }
  }
})

test_that("results saved by 0.1.1 go into a report", {
  skip_without_python()
  expect_no_warning(path <- oi_report(saved$results, withr::local_tempfile(fileext = ".html")))
  html <- paste(readLines(path, warn = FALSE, encoding = "UTF-8"), collapse = "\n")
  for (expected in c("\u201cida\u201d", "\u201cmkl\u201d", "ridge", "plate", ">g1<", ">first<", "panel")) {
    expect_match(html, expected, fixed = TRUE)
  }
})

test_that("results saved by 0.1.1 are written to an h5mu file that Python reads", {
  skip_without_python()
  path <- oi_write_h5mu(saved$results, withr::local_tempfile(fileext = ".h5mu"))
  actual <- run_python(c(
    "mdata = oi.read_h5mu(path)",
    "oi.tl.predict(mdata, oi.get.model(mdata, 'mkl'))",
    "result = dict(",
    "    probabilities=oi.get.predictions(mdata, 'predict')['p(ill)'].to_dict(),",
    "    audit=oi.get.audit(mdata)['check'].tolist(), evaluation=oi.get.scores(mdata)['auc'].tolist(),",
    "    ranking=oi.get.ranking(mdata)['score'].tolist(), enrichment=oi.get.enrich(mdata)['p_value'].tolist(),",
    "    panel=oi.get.panel_features(mdata)['feature'].tolist(),",
    ")"
  ), path = path)
  expected <- saved$probabilities$mkl[, "ill"]
  expect_equal(unlist(actual$probabilities)[names(expected)], expected)
  columns <- c(audit = "check", evaluation = "auc", ranking = "score", enrichment = "p_value", panel = "feature")
  for (name in names(columns)) {
    expect_equal(actual[[name]], as.data.frame(saved$results[[name]])[[columns[[name]]]])
  }
})
