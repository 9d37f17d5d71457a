test_that("an evaluation gives tidy tables and a conclusion", {
  evaluation <- get_shared_result("evaluation")
  scores <- as.data.frame(evaluation)
  expect_equal(scores$method, c("plain", "light"))
  out_of_fold <- subset(evaluation$tables$out_of_fold, method == "light")
  expect_equal(scores$accuracy[[2]], mean(out_of_fold$pred == out_of_fold$label))
  expect_equal(out_of_fold$label, cohort$samples[out_of_fold$sample, "label"])
  expect_setequal(out_of_fold$fold, 1:2)
  expect_equal(summary(evaluation)$modality_gains$modality, c("rna", "protein"))
  expect_output(print(evaluation), "beat\\s+chance")
})

test_that("custom folds, groups and test cohort are used", {
  skip_without_python()
  get_out_of_fold <- function(...) oi_evaluate(methods = fast_ridge, modality_model = NULL, ...)$tables$out_of_fold
  folds <- setNames(rep(1:2, each = 20), rownames(modalities$rna))
  custom_folds <- get_out_of_fold(cohort, cv = folds)
  expect_equal(custom_folds$fold, unname(folds[custom_folds$sample]))
  subject <- setNames(rep(1:10, each = 4), rownames(modalities$rna))
  grouped <- get_out_of_fold(cohort, groups = subject, cv = 2, n_repeats = 1)
  expect_true(all(tapply(grouped$fold, subject[grouped$sample], var) == 0))
  test <- oi_cohort(modalities, "truth", data.frame(truth = status, row.names = rownames(modalities$rna)))[31:40]
  expect_setequal(get_out_of_fold(cohort[1:30], test = test)$sample, paste0("s", 31:40))
})

test_that("ranking, enrichment and the panel find the informative features", {
  top_features <- subset(as.data.frame(get_shared_result("ranking")), modality == "rna" & rank <= 3)
  expect_setequal(top_features$feature, c("g1", "g2", "g3"))
  expect_output(print(get_shared_result("ranking")), "26 features")
  sets <- as.data.frame(get_shared_result("enrichment"))
  expect_equal(sets$p_value[sets$set == "first"], phyper(2, 5, 15, 3, lower.tail = FALSE))
  expect_output(print(get_shared_result("enrichment")), "2 gene sets tested")
  panel <- oi_panel(cohort, model = fast_ridge, sizes = 6, tolerance = 0.3, cv = 2, n_bootstraps = 2)
  expect_setequal(as.data.frame(panel)$feature, c("g1", "g2", "g3"))
  expect_equal(predict(panel, lapply(modalities, `[`, TRUE, 1:3), "prob"), predict(panel, type = "prob"))
})

test_that("the audit names a copied sample", {
  skip_without_python()
  audit <- oi_audit(lapply(modalities, function(values) `[<-`(values, 3, TRUE, values[1, ])), status)
  expect_true(any(vapply(as.data.frame(audit)$affected, setequal, TRUE, c("s1", "s3"))))
  expect_output(print(audit), "'s3'")
  expect_omicsint_error(plot(audit), "no plot")
})

test_that("plots are drawn on the device or to a file, and leave no graphics state in R or Python", {
  results <- lapply(c("fit", "evaluation", "ranking", "enrichment"), get_shared_result)
  path <- withr::local_tempfile(fileext = ".png")
  withr::with_png(path, {
    margins <- par("mar")
    plot(results[[1]])
    expect_equal(par("mar"), margins)
  })
  expect_gt(sd(png::readPNG(path)), 0.01)
  for (result in results[-1]) {
    plot(result, file = file <- withr::local_tempfile(fileext = ".svg"))
    expect_match(readLines(file, 5), "<svg", all = FALSE)
  }
  expect_omicsint_error(plot(results[[1]], "heatmap"), "'discriminants'")
  expect_length(run_python("import matplotlib.pyplot as plt; result = plt.get_fignums()"), 0)
})

test_that("worker processes give the serial result", {
  actual <- oi_rank(cohort, model = fast_ridge, n_bootstraps = 4, n_jobs = 2)
  expect_equal(actual$tables, get_shared_result("ranking")$tables)
})

test_that("a subject column is used unless groups is FALSE", {
  skip_without_python()
  samples <- data.frame(label = iris$Species, patient = paste0("1.", (0:149) %/% 2 + 1))
  cohort <- oi_cohort(list(sepal = iris[1:2], petal = iris[3:4]), "label", samples)
  get_conclusion <- function(...) {
    oi_evaluate(cohort, methods = "ridge", ..., cv = 2, n_repeats = 1, modality_model = NULL)$conclusion
  }
  expect_match(get_conclusion(), "150 samples of 75 subjects), so it is used as `groups`", fixed = TRUE)
  expect_match(get_conclusion(groups = FALSE), "With `groups = FALSE`, every sample", fixed = TRUE)
})
