test_that("predictions have the label's levels, and the right probabilities under each", {
  fit <- get_shared_result("fit")
  expect_equal(predict(fit, type = "class")[31:40], setNames(status, rownames(modalities$rna))[31:40])
  prob <- predict(fit, type = "prob")
  expect_equal(colnames(prob), c("well", "ill"))
  expect_equal(unname(prob[31:40, "ill"] > 0.5), status[31:40] == "ill")
  expect_equal(as.data.frame(fit)$held_out, 1:40 > 30)
  expect_equal(sum(diag(summary(fit)$held_out)), 10)
  expect_output(print(summary(fit)), "positive: ill")
})

test_that("R and Python give the same probabilities", {
  skip_without_python()
  expected <- run_python(c(
    "import pandas as pd",
    "from omicsint._io.mudata.assemble import assemble_mudata",
    "m = assemble_mudata({k: pd.DataFrame(np.array(v), rows).add_prefix('g') for k, v in modalities.items()})",
    "m.obs['y'] = y",
    "oi.tl.ida(m, 'y', cv=2, mask_obs=np.arange(40) < 30)",
    "result = m.obsm['ida_proba']"
  ), modalities = modalities, rows = rownames(modalities$rna), y = as.character(status))
  expect_equal(unname(predict(get_shared_result("fit"), type = "prob")[, c("ill", "well")]), expected)
})

test_that("new samples are matched by name, in any order, with any modality absent", {
  fit <- get_shared_result("fit")
  reversed <- lapply(modalities, function(values) values[40:31, rev(colnames(values))])
  expect_equal(predict(fit, reversed, "prob"), predict(fit, type = "prob")[40:31, ])
  expect_equal(predict(fit, reversed, "embedding"), predict(fit, type = "embedding")[40:31, ])
  single_sample <- predict(fit, cohort["s32"])
  expect_true(single_sample$pred == single_sample$label)
  expect_equal(nrow(predict(fit, modalities["protein"])), 40)
  expect_warning(scaled <- predict(fit, lapply(reversed, `*`, 1000)), class = "omicsint_warning")
  expect_true(all(scaled$outlier))
})

test_that("unused and ordered levels survive, and so does NA", {
  skip_without_python()
  label <- factor(replace(status, 1, NA), c("well", "unseen", "ill"), ordered = TRUE)
  fit <- oi_fit(modalities, label, fast_ridge)
  expect_equal(predict(fit)$label, label)
  expect_identical(attributes(predict(fit)$pred), attributes(label))
  expect_equal(fit$n_train, 39)
  expect_output(print(summary(fit)), "No labelled sample was held out")
  expect_equal(oi_fit(modalities, status == "ill", fast_ridge, positive = FALSE)$positive, "FALSE")
})

test_that("integer, logical and sparse matrices give what doubles give, NA included", {
  skip_without_python()
  counts <- replace(round(abs(modalities$rna)), 7, NA)
  predict_probabilities <- function(values) predict(oi_fit(list(rna = values), status, fast_ridge), type = "prob")
  expected <- expect_no_warning(predict_probabilities(counts))
  expect_equal(predict_probabilities(`storage.mode<-`(counts, "integer")), expected)
  expect_equal(predict_probabilities(methods::as(Matrix::Matrix(counts, sparse = TRUE), "TsparseMatrix")), expected)
  expect_equal(predict_probabilities(counts > 1), predict_probabilities((counts > 1) + 0))
})

test_that("unnamed features must be as many as in training", {
  skip_without_python()
  fit <- oi_fit(list(rna = unname(modalities$protein)), status, fast_ridge)
  expect_omicsint_error(predict(fit, list(rna = unname(modalities$rna))), "20 unnamed features, and had 6")
})

test_that("settings are read as an R user writes them", {
  skip_without_python()
  deep_fit <- oi_fit(cohort, preset = "paper", hidden = list(rna = 8, protein = c(8, 4)), epochs = 5, n_latent = 2)
  expect_equal(max(deep_fit$tables$history$epoch), 5)
  kernels <- list(rna = "linear", protein = oi_kernel("RBF", width = 1))
  mkl_fit <- oi_fit(
    cohort, model = "mkl", method = "average", kernels = kernels, C = 1, cv = 2,
    preprocess = list(rna = oi_step("VarianceFilter", k = 10)), class_weight = c(ill = 2, well = 1)
  )
  expect_equal(mkl_fit$name, "mkl_average")
  expect_setequal(with(mkl_fit$tables$kernels, paste(modality, kernel)), c("rna Linear", "protein RBF"))
})

test_that("Python's errors are R conditions with R's argument names", {
  skip_without_python()
  error <- expect_omicsint_error(oi_fit(cohort, seed = -1), "^`seed` is -1")
  expect_equal(error$python_class, "InputError")
  expect_equal(error[c("parameter", "value")], list(parameter = "seed", value = "-1"))
  expect_true(endsWith(conditionMessage(error), error$hint))
  expect_equal(error$call[[1]], quote(oi_fit))
  expect_omicsint_error(oi_fit(cohort, model = "forest"), "'random_forest'")
  expect_omicsint_error(oi_fit(cohort, epoch = 3), "no argument 'epoch'.*epochs")
  expect_omicsint_error(oi_fit(cohort, epochs = 2.5), "^`epochs` is 2.5.*integer")
  expect_omicsint_error(oi_fit(cohort, epochs = NA), "`epochs` holds NA")
  expect_omicsint_error(oi_fit(cohort, mask_obs = TRUE), "called `subset`")
  expect_omicsint_error(oi_fit(cohort, covariates = "None"), "'None', which is no column of `samples`")
})

test_that("new samples take their covariates from `samples`", {
  skip_without_python()
  table <- data.frame(status, age = 1:40 + 20 * (status == "ill"), row.names = rownames(modalities$rna))
  fit <- oi_fit(oi_cohort(modalities, "status", table), model = fast_ridge, covariates = "age")
  expect_equal(predict(fit, modalities, "prob", samples = table[40:1, ]), predict(fit, type = "prob")[40:1, ])
  expect_omicsint_error(predict(fit, samples = table), "only with a list")
})

test_that("a plot replaces a file only with `overwrite`", {
  path <- withr::local_tempfile(fileext = ".svg", lines = "mine")
  expect_omicsint_error(plot(get_shared_result("fit"), file = path), "`file` is .*overwrite = TRUE")
  expect_equal(readLines(path), "mine")
  plot(get_shared_result("fit"), file = path, overwrite = TRUE)
  expect_match(readLines(path, warn = FALSE), "<svg", all = FALSE)
})
