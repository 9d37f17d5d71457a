# Evaluate each line that sweep_front_ends.py writes to stdin, and acknowledge it on stdout.
library(omicsint)

input <- file("stdin", "r")
while (length(code <- readLines(input, 1))) {
  suppressWarnings(eval(str2expression(code), globalenv()))
  writeLines("\nsweep: done")
  flush(stdout())
}
