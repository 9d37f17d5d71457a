# Write public data sets from Debian's R packages in the layout that cohorts.py reads.
#
#   apt-get install r-bioc-all r-bioc-bladderbatch r-bioc-multtest r-cran-dslabs r-cran-modeldata r-cran-mlbench
#   Rscript benchmarks/export_cohorts.R DIRECTORY

output_directory <- commandArgs(trailingOnly = TRUE)[[1]]

write_cohort <- function(name, modalities, labels) {
  cohort_directory <- file.path(output_directory, name)
  dir.create(cohort_directory, recursive = TRUE, showWarnings = FALSE)
  sample <- sprintf("s%04d", seq_len(nrow(labels)))
  write.csv(data.frame(sample, labels), file.path(cohort_directory, "samples.csv"), row.names = FALSE, na = "")
  for (modality in names(modalities)) {
    table <- data.frame(sample, signif(data.matrix(modalities[[modality]]), 7))
    write.csv(table, gzfile(file.path(cohort_directory, paste0(modality, ".csv.gz"))), row.names = FALSE)
  }
}

load_data <- function(name, package) {
  data_environment <- new.env()
  data(list = name, package = package, envir = data_environment)
  data_environment
}

split_by_pattern <- function(table, patterns) lapply(patterns, function(pattern) table[grep(pattern, names(table))])

leukaemia <- load_data("ALL", "ALL")$ALL
phenotypes <- Biobase::pData(leukaemia)
write_cohort("all", list(rna = t(Biobase::exprs(leukaemia))), data.frame(
  fusion = ifelse(phenotypes$mol.biol %in% c("BCR/ABL", "NEG", "ALL1/AF4"), as.character(phenotypes$mol.biol), NA),
  stage = ifelse(phenotypes$BT %in% c("B1", "B2", "B3", "B4"), as.character(phenotypes$BT), NA),
  relapse = phenotypes$relapse
))

bladder <- load_data("bladderdata", "bladderbatch")$bladderEset
write_cohort("bladder", list(rna = t(Biobase::exprs(bladder))), Biobase::pData(bladder)["outcome"])

golub <- load_data("golub", "multtest")
write_cohort("golub", list(rna = t(golub$golub)), data.frame(type = c("ALL", "AML")[golub$golub.cl + 1]))

csf <- as.data.frame(load_data("ad_data", "modeldata")$ad_data)
clinical_columns <- c("age", "male", "Genotype")
protein_columns <- setdiff(names(csf), c(clinical_columns, "Class"))
write_cohort("csf", list(protein = csf[protein_columns], clinical = csf[clinical_columns]), csf["Class"])

speech <- as.data.frame(load_data("pd_speech", "modeldata")$pd_speech)
speech_patterns <- c(tqwt = "^tqwt", wavelet = "^(det|app|Ed|Ea)", cepstrum = "MFCC|delta|og_energy")
write_cohort("speech", split_by_pattern(speech, speech_patterns), speech["class"])

cells <- as.data.frame(load_data("cells", "modeldata")$cells)[1:400, ]
channel_patterns <- c(ch1 = "ch_1$", ch2 = "ch_2$", ch3 = "ch_3$", ch4 = "ch_4$")
write_cohort("cells", split_by_pattern(cells, channel_patterns), cells["class"])

sonar <- load_data("Sonar", "mlbench")$Sonar
write_cohort("sonar", list(low = sonar[1:30], high = sonar[31:60]), sonar["Class"])

ionosphere <- load_data("Ionosphere", "mlbench")$Ionosphere
components <- list(real = ionosphere[seq(3, 33, 2)], imaginary = ionosphere[seq(4, 34, 2)])
write_cohort("ionosphere", components, ionosphere["Class"])

nuclei <- load_data("brca", "dslabs")$brca
nuclei_patterns <- c(mean = "_mean$", se = "_se$", worst = "_worst$")
measurements <- as.data.frame(nuclei$x)
write_cohort("nuclei", split_by_pattern(measurements, nuclei_patterns), data.frame(diagnosis = nuclei$y))
