print_wrapped <- function(...) {
  writeLines(strwrap(unlist(strsplit(paste0(...), "\n")), exdent = 2))
}

print_table <- function(table) {
  if (is.data.frame(table)) print(table, digits = 3, row.names = FALSE) else print(table)
}

select_columns <- function(table, names) {
  table[intersect(names, names(table))]
}

select_top_rows <- function(table, n) {
  table[stats::ave(seq_len(nrow(table)), table$modality, FUN = seq_along) <= n, ]
}

# The sentences that open both `print()` and `summary()`.
format_headline <- function(x) {
  table <- x$tables[[1]]
  switch(class(x)[[1]],
    oi_audit = {
      counts <- table(factor(table$severity, c("error", "warning", "note")))
      count_texts <- paste0(counts, " ", names(counts), ifelse(counts == 1, "", "s"))
      paste0("An audit of ", nrow(x$cohort$samples), " samples: ", toString(count_texts), ".")
    },
    oi_ranking = paste0(
      "A ranking of ", nrow(table), " features, of which ", sum(table$q_value <= 0.1, na.rm = TRUE), " have q <= 0.1.",
      if (!is.null(x$conclusion)) paste0("\n", x$conclusion)
    ),
    oi_enrichment = paste0(nrow(table), " gene sets tested, of which ", sum(table$q_value <= 0.1), " have q <= 0.1."),
    oi_evaluation = x$conclusion,
    paste0(
      x$estimator, ", fitted on ", x$n_train, " samples of ", toString(x$mods), ".\nClasses: ", toString(x$classes),
      if (!is.null(x$positive)) paste0(" (positive: ", x$positive, ")"), ".\n", x$conclusion
    )
  )
}

#' @export
print.oi_result <- function(x, ...) {
  print_wrapped(format_headline(x))
  table <- x$tables[[1]]
  if (inherits(x, "oi_audit")) {
    is_shown <- stats::ave(seq_len(nrow(table)), table$severity, table$check, FUN = seq_along) <= 3
    for (i in which(is_shown)) {
      writeLines(strwrap(table$message[[i]], initial = sprintf("%-9s", table$severity[[i]]), prefix = strrep(" ", 9)))
    }
    if (!all(is_shown)) {
      print_wrapped("`as.data.frame()` has ", sum(!is_shown), " more of the same kinds.")
    }
  } else if (inherits(x, c("oi_ranking", "oi_enrichment"))) {
    print_table(summary(x, n = 3)[[1]])
  }
  if (length(x$tables) > 1) {
    print_wrapped("Tables: ", toString(names(x$tables)), ".")
  }
  invisible(x)
}

#' @rdname oi_result
#' @param n How many rows of each modality to show.
#' @export
summary.oi_result <- function(object, n = 10, ...) {
  tables <- object$tables
  add_interval_columns <- function(...) paste0(rep(c(...), each = 3), c("", "_low", "_high"))
  sections <- switch(class(object)[[1]],
    oi_audit = list(findings = select_columns(tables$findings, c("severity", "check", "modality", "n_affected"))),
    oi_ranking = list(ranking = select_columns(
      select_top_rows(tables$ranking, n), c("modality", "rank", "feature", "score", "q_value", "class", "direction")
    )),
    oi_enrichment = list(enrichment = select_columns(
      select_top_rows(tables$enrichment, n), c("modality", "set", "size", "overlap", "fold_enrichment", "q_value")
    )),
    oi_evaluation = list(
      scores = select_columns(
        tables$scores, c("method", add_interval_columns("balanced_accuracy", "auc"), "p_adjusted")
      ),
      modality_gains = select_columns(tables$modality_gains, c("modality", add_interval_columns("alone", "gain")))
    ),
    c(
      tables[intersect(c("features", "weights", "members"), names(tables))],
      list(held_out = make_confusion_table(tables))
    )
  )
  sections <- Filter(length, sections)
  is_untested <- inherits(object, "oi_fit") && is.null(sections$held_out) && !inherits(object, "oi_panel")
  suffix <- if (is_untested) "\nNo labelled sample was held out. `oi_evaluate()` measures performance."
  structure(sections, headline = paste0(trimws(format_headline(object)), suffix), class = "oi_summary")
}

make_confusion_table <- function(tables) {
  predictions <- tables$predictions
  is_tested <- predictions$held_out & !is.na(predictions$label)
  if (any(is_tested)) table(label = predictions$label[is_tested], predicted = predictions$pred[is_tested])
}

#' @export
print.oi_summary <- function(x, ...) {
  print_wrapped(attr(x, "headline"))
  for (name in names(x)) {
    cat("\n", name, ":\n", sep = "")
    print_table(x[[name]])
  }
  invisible(x)
}
