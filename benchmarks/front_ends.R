# The analysis of front_ends.py, through the R package.
# Rscript front_ends.R DATA_DIRECTORY OUTPUT_DIRECTORY N_FOLDS N_BOOTSTRAPS METHOD...
library(omicsint)

arguments <- commandArgs(trailingOnly = TRUE)
data_directory <- arguments[[1]]
output_directory <- arguments[[2]]
n_folds <- as.integer(arguments[[3]])
n_bootstraps <- as.integer(arguments[[4]])
methods <- arguments[-(1:4)]

read_table <- function(name) {
  read.csv(file.path(data_directory, paste0(name, ".csv")), row.names = 1, check.names = FALSE)
}

modalities <- list(mod1 = read_table("mod1"), mod2 = read_table("mod2"))
cohort <- oi_cohort(modalities, label = "label", samples = read_table("samples"))
audit <- oi_audit(cohort)
fit <- oi_fit(cohort, model = methods[[1]], progress = FALSE)
evaluation <- oi_evaluate(cohort, methods = methods, cv = n_folds, n_repeats = 1, n_jobs = 1, progress = FALSE)
ranking <- oi_rank(cohort, model = methods[[1]], n_bootstraps = n_bootstraps, n_jobs = 1, progress = FALSE)
dir.create(output_directory)
oi_report(list(audit, fit, evaluation, ranking), file.path(output_directory, "report.html"))
write.csv(as.data.frame(evaluation), file.path(output_directory, "scores.csv"), row.names = FALSE)
