session <- new.env(parent = emptyenv())

install_hint <- paste(
  "Run `pip install .` in a clone of omicsint, with Python 3.11 or later. Then restart R, and before anything else",
  "call `reticulate::use_python()` with the path of that Python, or set RETICULATE_PYTHON to it in ~/.Renviron."
)

# By default, reticulate downloads Python or builds an environment if it finds none. Variables that are set are kept.
start_python <- function(reticulate_version = getNamespaceVersion("reticulate")) {
  # R does not enforce DESCRIPTION's version for a package that is called by `::`.
  if (package_version(reticulate_version) < "1.39") {
    raise_error(
      "reticulate ", reticulate_version, " is too old: omicsint needs 1.39.",
      hint = "Run `install.packages(\"reticulate\")`."
    )
  }
  defaults <- c(
    RETICULATE_USE_MANAGED_VENV = "no", RETICULATE_AUTOCREATE_PACKAGE_VENV = "no",
    RETICULATE_MINICONDA_ENABLED = "FALSE", RETICULATE_AUTOCONFIGURE = "FALSE"
  )
  unset_variables <- defaults[!nzchar(Sys.getenv(names(defaults)))]
  if (length(unset_variables)) {
    withr::local_envvar(unset_variables)
  }
  tryCatch(reticulate::py_config(), error = function(error) {
    raise_error("Python did not start: ", trimws(conditionMessage(error)), hint = install_hint)
  })
}

check_version <- function(python_version, r_version = getNamespaceVersion("omicsint")) {
  get_minor_version <- function(version) sub("^(\\d+\\.\\d+).*", "\\1", unname(version))
  if (get_minor_version(python_version) != get_minor_version(r_version)) {
    raise_error(
      "The R package is ", r_version, " and the Python package ", python_version, ".",
      hint = "Install both from the same release."
    )
  }
}

get_bridge <- function() {
  if (is.null(session$bridge)) {
    python_path <- start_python()$python
    import_module <- function(module) {
      tryCatch(reticulate::import(module), error = function(error) {
        reason <- strsplit(conditionMessage(error), "\n")[[1]][[1]]
        raise_error("The Python at ", python_path, " cannot import omicsint (", reason, ").", hint = install_hint)
      })
    }
    check_version(import_module("omicsint")$`__version__`)
    session$bridge <- import_module("omicsint._frontends.r")
    reg.finalizer(session, function(session) try(session$bridge$stop_workers(), silent = TRUE), onexit = TRUE)
  }
  session$bridge
}

# Call one of `FUNCTIONS` in omicsint._frontends.r, and signal its warnings and its error in R.
call_python <- function(.name, ...) {
  arguments <- list(...)
  reply <- get_bridge()$call_function(.name, arguments)
  for (fields in reply$warnings) {
    signal_condition("warning", fields)
  }
  if (!is.null(reply$error)) {
    signal_condition("error", reply$error)
  }
  reply$value
}

#' Check the set-up
#'
#' `oi_doctor()` starts Python, tries each part, and says what to do about any that is missing. `oi_available()` tells
#' whether the Python package can be used. Neither installs anything, nor does any other function here.
#'
#' Python is the one that reticulate chooses: that of `RETICULATE_PYTHON` or [reticulate::use_python()], else an
#' active virtual environment, else `.venv` in the working directory, else the one on the `PATH`. It cannot be changed
#' without restarting R.
#'
#' @return `oi_doctor()` gives a data frame with the columns `part`, `status` and `detail`. The status is `"ok"`,
#'   `"problem"`, or `"absent"` for what only `engine = "r"` needs. `oi_available()` gives `TRUE` or `FALSE`.
#' @examples
#' oi_doctor()
#' @export
oi_doctor <- function() {
  # `detail` is evaluated lazily, and its error becomes the row's detail.
  check_part <- function(part, detail, error_status = "problem") {
    make_row <- function(status, detail) data.frame(part = part, status = status, detail = detail)
    tryCatch(make_row("ok", detail), error = function(error) make_row(error_status, conditionMessage(error)))
  }
  checks <- rbind(
    check_part("R", paste0(getRversion(), ", with reticulate ", getNamespaceVersion("reticulate"))),
    check_part("Python", paste0(start_python()$version, ", at ", start_python()$python))
  )
  if (all(checks$status == "ok")) {
    checks <- rbind(checks, check_part("omicsint", get_bridge()$oi$`__version__`))
  }
  if (all(checks$status == "ok")) {
    dependencies <- call_python("check_dependencies")
    for (part in names(dependencies)) {
      detail <- dependencies[[part]][[2]]
      error_status <- if (part == "torch") "problem" else "absent"
      checks <- rbind(checks, check_part(part, if (dependencies[[part]][[1]]) detail else stop(detail), error_status))
    }
  }
  structure(checks, class = c("oi_doctor", "data.frame"))
}

#' @rdname oi_doctor
#' @export
oi_available <- function() {
  tryCatch(!is.null(get_bridge()), omicsint_error = function(error) FALSE)
}

#' @export
print.oi_doctor <- function(x, ...) {
  if (!all(c("part", "status", "detail") %in% names(x))) {
    return(NextMethod())
  }
  for (i in seq_len(nrow(x))) {
    writeLines(strwrap(x$detail[[i]], initial = sprintf("%-8s%-10s", x$status[[i]], x$part[[i]]), exdent = 18))
  }
  invisible(x)
}
