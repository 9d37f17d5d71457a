# Conversion to and from Python. reticulate preserves NA only in doubles, so every column is transferred as doubles.
# It converts a vector of length one to a scalar, hence the arrays and lists.

table_to_python <- function(table, rows = rownames(table)) {
  columns <- Filter(function(values) is.atomic(values) && length(dim(values)) < 2, as.list(table))
  encode_column <- function(name, values) {
    if (!is.numeric(values) && !is.logical(values)) {
      values <- as_factor(values)
    }
    kind <- if (is.factor(values)) c("factor", "ordered")[[1 + is.ordered(values)]] else typeof(values)
    list(name = name, kind = kind, values = array(as.double(values)), levels = as.list(levels(values)))
  }
  list(rows = as.list(rows), columns = unname(Map(encode_column, names(columns), columns)))
}

table_from_python <- function(columns, row_count = length(columns[[1]]$values)) {
  decode_column <- function(column) {
    if (column$kind == "list") {
      return(lapply(column$values, as.character))
    }
    values <- as.vector(column$values)
    values[is.na(values)] <- NA
    levels <- as.character(column$levels)
    switch(column$kind,
      double = values,
      logical = as.logical(values),
      integer = if (all(abs(values) <= .Machine$integer.max, na.rm = TRUE)) as.integer(values) else values,
      character = levels[as.integer(values)],
      factor(values, seq_along(levels), levels, ordered = column$kind == "ordered")
    )
  }
  list2DF(stats::setNames(lapply(columns, decode_column), vapply(columns, `[[`, "", "name")), row_count)
}

# A factor keeps its levels, including unused ones, except the level NA that `addNA()` adds.
as_factor <- function(values) {
  if (is.factor(values)) {
    return(factor(values, levels(values)[!is.na(levels(values))]))
  }
  factor(replace(values, is.na(values), NA))
}

matrix_to_python <- function(values) {
  if (is.matrix(values) && !is.double(values)) {
    storage.mode(values) <- "double"
  }
  values
}

cohort_to_python <- function(cohort) {
  encode_modality <- function(name, values) {
    stored <- cohort$stored[[name]]
    list(
      name = name, values = matrix_to_python(values), rows = as.list(rownames(values)),
      features = table_to_python(stored$features, colnames(values)), layers = stored$layers, steps = stored$steps
    )
  }
  list(
    modalities = unname(Map(encode_modality, names(cohort$modalities), cohort$modalities)),
    samples = table_to_python(cohort$samples), label = cohort$label, groups = cohort$groups
  )
}

cohort_from_python <- function(reply) {
  names(reply$modalities) <- vapply(reply$modalities, `[[`, "", "name")
  modalities <- lapply(reply$modalities, function(modality) {
    `dimnames<-`(modality$values, list(as.character(modality$rows), as.character(modality$columns)))
  })
  stored <- lapply(reply$modalities, function(modality) {
    features <- table_from_python(modality$features, length(modality$columns))
    list(features = features, layers = modality$layers, steps = modality$steps)
  })
  samples <- table_from_python(reply$samples, length(reply$rows))
  rownames(samples) <- as.character(reply$rows)
  new_cohort(modalities, samples, label = reply$label, groups = reply$groups, stored = stored)
}

settings_to_python <- function(settings) {
  if (length(settings) && !has_unique_names(settings)) {
    raise_error("Name each further argument, and give it once.")
  }
  # Classes are text in Python, and these take a list even of one value.
  wrap_in_list <- function(value) {
    if (is.atomic(value) && length(value) && is.null(names(value))) as.list(value) else value
  }
  converters <- list(
    positive = as.character, members = wrap_in_list,
    hidden = function(value) if (is.null(names(value))) wrap_in_list(value) else lapply(value, wrap_in_list)
  )
  for (name in intersect(names(Filter(length, settings)), names(converters))) {
    settings[[name]] <- converters[[name]](settings[[name]])
  }
  Map(setting_to_python, settings, names(settings))
}

# A named vector or list becomes a dict, and any other of several values a list.
setting_to_python <- function(value, parameter) {
  if (inherits(value, "oi_cohort")) {
    return(list(oi_kind = "cohort", name = parameter, settings = cohort_to_python(value)))
  }
  if (inherits(value, "oi_spec")) {
    return(list(oi_kind = value$kind, name = value$name, settings = settings_to_python(value$settings)))
  }
  if (inherits(value, "oi_result") || !(is.null(value) || is.atomic(value) || is.list(value))) {
    raise_error(
      "`", parameter, "` cannot take an object of class '", class(value)[[1]], "'.",
      hint = "See ?oi_method.", parameter = parameter
    )
  }
  if (!is.null(names(value)) && length(value) && !has_unique_names(value)) {
    raise_error(
      "`", parameter, "` has missing or repeated names.",
      hint = "Name each element once, or none.", parameter = parameter, value = value
    )
  }
  if (is.list(value)) {
    return(lapply(value, setting_to_python, parameter))
  }
  if (anyNA(value)) {
    raise_error(
      "`", parameter, "` holds NA.",
      hint = "Give a value, or leave the argument out.", parameter = parameter, value = value
    )
  }
  if (is.factor(value)) {
    value <- stats::setNames(as.character(value), names(value))
  }
  if (is.null(value) || (length(value) == 1 && is.null(names(value)))) as.vector(value) else as.list(value)
}
