test_that("samples are matched by name, and none is lost", {
  overlapping <- list(rna = modalities$rna[1:4, ], protein = modalities$protein[c(5, 4, 2), ])
  actual <- oi_cohort(overlapping, c(s5 = "b", s1 = "a", s4 = "a"))
  expect_equal(rownames(actual$samples), paste0("s", 1:5))
  expect_equal(actual$samples$label, factor(c("a", NA, NA, "a", "b")))
  expect_equal(summary(actual)$samples, c(4, 3))
  expect_output(print(actual), "a \\(2\\), b \\(1\\), NA \\(2\\)")
})

test_that("positions are refused where they could mean several orders", {
  shuffled <- list(rna = modalities$rna, protein = modalities$protein[40:1, ])
  expect_omicsint_error(oi_cohort(shuffled, status), "goes by position")
  expect_omicsint_error(oi_cohort(modalities, status, data.frame(row.names = paste0("s", 40:1))), "goes by position")
  expect_omicsint_error(oi_fit(shuffled, setNames(status, rownames(modalities$rna)), subset = 1:20), "goes by position")
})

test_that("modalities without names are matched by position", {
  actual <- oi_cohort(list(a = unname(modalities$rna), b = iris[1:40, 1:2]), "status", data.frame(status))
  expect_equal(actual$samples$status, status)
  expect_equal(dimnames(actual$modalities$a), list(as.character(1:40), paste0("V", 1:20)))
  expect_omicsint_error(oi_cohort(list(a = unname(modalities$rna), b = unname(modalities$rna[-1, ]))), "a 40, b 39")
  expect_omicsint_error(oi_cohort(list(a = unname(modalities$rna), b = modalities$rna)), "'a' have no row names")
  expect_omicsint_error(oi_cohort(lapply(modalities, unname), samples = iris), "150 rows")
  expect_omicsint_error(oi_cohort(list(a = iris[40:1, 1:2]), samples = data.frame(status)), "row numbers")
})

test_that("the sample table sets the order, and unmatched samples are named", {
  table <- data.frame(age = 40:1, row.names = c("gone", paste0("s", 39:1)))
  expect_warning(expect_message(actual <- oi_cohort(modalities, samples = table), "'gone'"), "'s40'")
  expect_equal(actual$samples, data.frame(age = c(39:1, NA), row.names = paste0("s", c(39:1, 40))))
})

test_that("bad input is refused with a hint", {
  expect_omicsint_error(oi_cohort(modalities$rna), "named list")
  expect_omicsint_error(oi_cohort(unname(modalities)), "each with a unique name")
  expect_omicsint_error(oi_cohort(list(flowers = iris)), "'flowers'.*'Species'")
  expect_omicsint_error(oi_cohort(list(rna = modalities$rna[1, ])), "drop = FALSE")
  expect_omicsint_error(oi_cohort(list(rna = modalities$rna[c(1, 1), ])), "repeats the row names 's1'")
  expect_omicsint_error(oi_cohort(modalities, status[-1]), "39 values, for 40")
  expect_omicsint_error(oi_cohort(modalities, "stage", data.frame(age = 1:40, row.names = paste0("s", 1:40))), "'age'")
  expect_omicsint_error(oi_cohort(modalities, samples = data.frame(status)), "no row names")
  expect_omicsint_error(oi_cohort("absent.h5mu"), "no such file")
  expect_warning(oi_cohort(list(rna = t(modalities$rna[, 7:20]), protein = t(modalities$protein))), "transpose")
})

test_that("a missing label is missing however it is written", {
  two_samples <- list(rna = modalities$rna[1:2, ])
  for (label in list(addNA(factor(c("a", NA))), c(1, NaN), c(TRUE, NA), c(1L, NA))) {
    expect_equal(as.integer(oi_cohort(two_samples, label)$samples$label), c(1, NA))
  }
})

test_that("a cohort is subset by name, position or condition", {
  overlapping <- oi_cohort(list(rna = modalities$rna, protein = modalities$protein[3:40, ]), c(s1 = "a"))
  expect_named(overlapping[1:2]$modalities, "rna")
  expect_equal(overlapping[-(4:40)], overlapping[c("s1", "s2", "s3")])
  expect_equal(rownames(overlapping[overlapping$samples$label == "a"]$samples), "s1")
  expect_omicsint_error(overlapping[41], "from 1 to 40")
  expect_omicsint_error(overlapping["s41"], "'s41'")
})

test_that("miniACC is matched through its sampleMap, and equals the bundled copy", {
  skip_without_experiments()
  skip_without_python()
  data("miniACC", package = "MultiAssayExperiment", envir = environment())
  actual <- oi_cohort(miniACC, "C1A.C1B")
  bundled <- oi_acc()
  expect_equal(unname(actual$modalities), unname(bundled$modalities))
  expect_equal(actual$samples[rownames(bundled$samples), "C1A.C1B"], bundled$samples$subtype)
  fit <- oi_fit(miniACC, "C1A.C1B", fast_ridge, covariates = c("years_to_birth", "gender"), subset = 1:60)
  expect_gt(with(subset(predict(fit), held_out), mean(pred == label, na.rm = TRUE)), 0.75)
})

test_that("replicates and several assays are handled explicitly", {
  skip_without_experiments()
  values <- matrix(1:6, 2, dimnames = list(c("g1", "g2"), c("x", "y", "z")))
  data <- MultiAssayExperiment::MultiAssayExperiment(
    list(rna = SummarizedExperiment::SummarizedExperiment(list(counts = values, negated = -values))),
    data.frame(age = c(50, 60), row.names = c("p1", "p2")),
    data.frame(assay = factor("rna"), primary = c("p1", "p2", "p2"), colname = c("z", "x", "y"))
  )
  expect_omicsint_error(oi_cohort(data, assay = c(rna = "counts")), "several columns for 'p2'")
  expect_message(oi_cohort(data, replicates = "first"), "Taking the assay 'counts'")
  actual <- oi_cohort(data, assay = c(rna = "negated"), replicates = "first")
  expect_equal(actual$modalities$rna[c("p1", "p2"), "g1"], c(p1 = -5, p2 = -1))
})

test_that("row numbers left from sorting are not used as sample names", {
  sort_rows <- function(table, by) `rownames<-`(table[by, , drop = FALSE], NULL)[order(by), , drop = FALSE]
  unnamed <- list(rna = unname(modalities$rna))
  table <- sort_rows(data.frame(status), 40:1)
  frames <- Map(sort_rows, lapply(modalities, data.frame), list(40:1, c(2:40, 1)))
  expected_message <- "row numbers.*rownames\\(x\\) <- NULL"
  expect_omicsint_error(oi_cohort(unnamed, "status", table), expected_message)
  expect_omicsint_error(oi_cohort(unnamed, "status", as.matrix(table)), expected_message)
  offset_table <- as.matrix(data.frame(status, row.names = 11:50))
  expect_omicsint_error(oi_cohort(unnamed, "status", offset_table), expected_message)
  expect_omicsint_error(oi_cohort(frames), expected_message)
  expect_omicsint_error(oi_cohort(lapply(frames, as.matrix)), expected_message)
  expect_omicsint_error(oi_cohort(c(unnamed, list(protein = as.matrix(frames$protein)))), expected_message)
  expect_omicsint_error(oi_cohort(unnamed, as.matrix(table)[, "status"]), "row numbers.*unname")
  actual <- oi_cohort(lapply(frames, `rownames<-`, NULL), "status", `rownames<-`(table, NULL))
  expect_equal(actual$samples$status, status)
  expect_equal(lapply(actual$modalities, unname), lapply(modalities, unname))
})

test_that("matrices that were sorted and then subset are not paired by their old row numbers", {
  sort_and_subset <- function(values, order) {
    table <- data.frame(id = 1:40, unname(values))[order, ]
    rownames(table) <- NULL
    table <- table[order(table$id), ]
    as.matrix(table[table$id <= 30, -1])
  }
  matrices <- Map(sort_and_subset, modalities, list(c(6:40, 1:5), 40:1))
  expect_omicsint_error(oi_cohort(matrices), "'rna', 'protein' may be row numbers")
  expect_equal(nrow(oi_cohort(lapply(matrices, `rownames<-`, NULL))$samples), 30)
  expect_equal(nrow(oi_cohort(list(rna = matrices$rna, protein = matrices$protein[-1, ]))$samples), 40)
  large_numbers <- lapply(matrices, function(values) `rownames<-`(values, as.integer(rownames(values)) + 1000))
  expect_equal(nrow(oi_cohort(large_numbers)$samples), 40)
})

test_that("64-bit integers are refused, since as.matrix() corrupts them", {
  table <- data.frame(small = 1:2)
  table$large <- structure(c(1.5e-314, 2e-314), class = "integer64")
  expect_omicsint_error(oi_cohort(list(protein = table)), "64-bit integers")
})

test_that("inputs subset alike keep their numbers, and numbers as text are names", {
  train <- c(9, 2, 30)
  actual <- oi_cohort(list(a = iris[train, 1:2], b = as.matrix(iris[train, 3:4])), "Species", iris[train, ])
  expect_equal(rownames(actual$samples), c("9", "2", "30"))
  expect_equal(unname(actual$modalities$b[, 1]), actual$samples$Petal.Length)
  table <- data.frame(age = 1:3, row.names = c("30", "9", "2"))
  expect_equal(oi_cohort(actual$modalities, samples = table)$samples, table)
})

test_that("positions stay refused in a cohort whose inputs differed in order", {
  actual <- oi_cohort(modalities, samples = data.frame(status = rev(status), row.names = paste0("s", 40:1)))
  expect_omicsint_error(oi_evaluate(actual, status), "`label` goes by position")
  expect_omicsint_error(oi_evaluate(actual, "status", groups = 1:40), "`groups` goes by position")
  expect_omicsint_error(oi_evaluate(actual, "status", cv = rep(1:2, 20)), "`cv` goes by position")
  expect_omicsint_error(oi_fit(oi_cohort(actual), "status", subset = 1:20), "`subset` goes by position")
  reversed <- list(rna = modalities$rna, protein = modalities$protein[40:1, ])
  expect_omicsint_error(oi_cohort(reversed)[1:2], "goes by position")
  longer_table <- data.frame(row.names = paste0("s", 0:40))
  expect_omicsint_error(suppressMessages(oi_cohort(modalities, samples = longer_table))[1:2], "goes by position")
  skip_without_python()
  expect_omicsint_error(oi_cohort(oi_fit(actual, "status", fast_ridge)$cohort, status), "goes by position")
})

test_that("blank labels and groups are missing", {
  four_samples <- list(rna = unname(modalities$rna[1:4, ]))
  text <- c("a b", "", " \t", "c")
  for (values in list(text, factor(text))) {
    actual <- oi_cohort(four_samples, values, data.frame(subject = values), "subject")
    expect_equal(actual$samples$label, factor(c("a b", NA, NA, "c")))
    expect_equal(as.character(actual$samples$subject), c("a b", NA, NA, "c"))
    expect_equal(merge_cohorts(actual, oi_cohort(four_samples, samples = data.frame(subject = values))), actual)
  }
})

test_that("conditions raised in R have the parameter, the value and the hint", {
  error <- expect_omicsint_error(oi_cohort(modalities, replicates = 2), "^`replicates` is 2. Choose from 'error'")
  expected <- list(parameter = "replicates", value = "2", hint = "Choose from 'error', 'first'.")
  expect_equal(error[names(expected)], expected)
  expect_equal(error$call[[1]], quote(oi_cohort))
  warning <- expect_warning(oi_cohort(modalities, samples = cohort[1:39]$samples), class = "omicsint_warning")
  expect_equal(warning$parameter, "samples")
})
