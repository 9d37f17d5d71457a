# The user's call: the outermost call of a function of this package.
get_user_call <- function() {
  for (frame in seq_len(sys.nframe())) {
    if (identical(environment(sys.function(frame)), topenv())) {
      return(sys.call(frame))
    }
  }
}

# `fields` has the `message`, and any of `parameter`, `value`, `hint`, `python_class` and `python_traceback`.
signal_condition <- function(type, fields) {
  condition <- c(fields, list(call = get_user_call()))
  class(condition) <- c(paste0("omicsint_", type), type, "condition")
  if (type == "error") stop(condition) else warning(condition)
}

# The message is the problem, pasted from `...`, and then `hint`. `parameter` names the argument at fault.
make_condition_fields <- function(..., hint = NULL, parameter = NULL, value = NULL) {
  if (!is.null(value) && !is_string(value)) {
    value <- deparse(value, nlines = 1)
  }
  list(message = paste(c(paste0(...), hint), collapse = " "), parameter = parameter, value = value, hint = hint)
}

raise_error <- function(...) signal_condition("error", make_condition_fields(...))

raise_warning <- function(...) signal_condition("warning", make_condition_fields(...))

raise_class_error <- function(parameter, value, hint) {
  raise_error("`", parameter, "` is of class '", class(value)[[1]], "'.", hint = hint, parameter = parameter)
}

format_names <- function(names, limit = 5) {
  if (!length(names)) {
    return("none")
  }
  suffix <- if (length(names) > limit) paste(" and", length(names) - limit, "more")
  paste0(paste0("'", utils::head(names, limit), "'", collapse = ", "), suffix)
}

format_duplicates <- function(names) format_names(unique(names[duplicated(names)]))

`%||%` <- function(x, default) if (is.null(x)) default else x

is_string <- function(x) is.character(x) && length(x) == 1 && !is.na(x)

has_unique_names <- function(x) {
  !is.null(names(x)) && !anyNA(names(x)) && all(nzchar(names(x))) && !anyDuplicated(names(x))
}

# As in `match.arg()`, a `value` that equals `choices` is the default, and selects the first.
match_choice <- function(value, choices, parameter) {
  if (identical(value, choices)) {
    return(choices[[1]])
  }
  if (!is_string(value) || !value %in% choices) {
    raise_error(
      "`", parameter, "` is ", deparse(value, nlines = 1), ".",
      hint = paste0("Choose from ", format_names(choices, 20), "."), parameter = parameter, value = value
    )
  }
  value
}

check_path <- function(path, parameter = "path") {
  if (!is_string(path) || !nzchar(path)) {
    raise_error("`", parameter, "` must be one file name.", parameter = parameter, value = path)
  }
  path.expand(path)
}

check_input_path <- function(path, parameter = "path") {
  if (!utils::file_test("-f", check_path(path, parameter))) {
    raise_error("`", parameter, "` is '", path, "', and there is no such file.", parameter = parameter, value = path)
  }
  path.expand(path)
}

check_output_path <- function(path, overwrite, parameter = "path") {
  if (file.exists(check_path(path, parameter)) && !isTRUE(overwrite)) {
    raise_error(
      "`", parameter, "` is '", path, "', which exists.",
      hint = "Choose another, or set `overwrite = TRUE`.", parameter = parameter, value = path
    )
  }
  path.expand(path)
}
