# Writes objects.rds. Run it in this directory with version 0.1.1 of both the R and the Python package.
library(omicsint)
stopifnot(packageVersion("omicsint") == "0.1.1")

# The first three features of each modality differ between the classes. Two samples lack the protein modality.
set.seed(1)
status <- factor(rep(c("well", "ill"), 20), c("well", "ill"))
modalities <- lapply(c(rna = 20, protein = 6), function(feature_count) {
  values <- matrix(rnorm(40 * feature_count), 40)
  dimnames(values) <- list(paste0("s", 1:40), paste0("g", seq_len(feature_count)))
  values[status == "ill", 1:3] <- values[status == "ill", 1:3] + 1.5
  values
})
modalities$rna <- exp(modalities$rna)
modalities$protein <- modalities$protein[-c(5, 36), ]
samples <- data.frame(status, plate = rep(c("p1", "p2"), each = 20), row.names = paste0("s", 1:40))
samples$plate[status == "ill"] <- "p2"

# R has no `pp` tools, so the record of preprocessing steps comes from an h5mu file.
path <- oi_write_h5mu(oi_cohort(modalities, "status", samples), tempfile(fileext = ".h5mu"))
reticulate::py_run_string(paste(
  "import omicsint as oi",
  sprintf("mdata = oi.read_h5mu('%s')", path),
  "oi.pp.log(mdata, mods='rna')",
  "oi.pp.scale(mdata, mods='rna')",
  sprintf("mdata.write_h5mu('%s')", path),
  sep = "\n"
))
cohort <- oi_cohort(path)

ridge <- oi_method("ridge", cv = 2)
training_samples <- paste0("s", 1:30)
ranking <- oi_rank(cohort, model = ridge, n_bootstraps = 4)
results <- list(
  ida = oi_fit(cohort, model = "ida", cv = 2, subset = training_samples),
  mkl = oi_fit(cohort, model = "mkl", cv = 2, subset = training_samples),
  audit = oi_audit(cohort, batch = "plate"),
  evaluation = oi_evaluate(cohort, methods = list(ridge = ridge, ida = "ida"), cv = 2, n_repeats = 1),
  ranking = ranking,
  enrichment = oi_enrich(
    ranking, list(first = paste0("g", 1:5), last = paste0("g", 15:20)), mods = "rna", n_top = 3, max_q = NULL
  ),
  panel = oi_panel(cohort, model = ridge, sizes = 6, tolerance = 0.3, cv = 2, n_bootstraps = 2)
)
# The matrices are untransformed, so each prediction replays the recorded steps.
probabilities <- lapply(results[c("ida", "mkl", "panel")], predict, modalities, "prob")
saveRDS(
  list(cohort = cohort, results = results, modalities = modalities, probabilities = probabilities),
  "objects.rds",
  compress = "xz"
)
