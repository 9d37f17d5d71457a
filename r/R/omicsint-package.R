#' Supervised multi-omics integration
#'
#' Build a cohort with [oi_cohort()], check it with [oi_audit()], compare methods with [oi_evaluate()], fit one with
#' [oi_fit()], find biomarkers with [oi_rank()], [oi_panel()] and [oi_enrich()], and write it all up with
#' [oi_report()]. The work is done by the Python package of the same name: [oi_doctor()] checks that it can be reached.
#'
#' Cohorts and results are plain R lists, so [saveRDS()] keeps them.
#'
#' @section Conditions:
#' Errors have the class `omicsint_error` and warnings `omicsint_warning`. Both have the fields `parameter`, the name
#' of the argument at fault; `value`, its value as text; and `hint`, the part of the message that says what to do. Each
#' is `NULL` where it does not apply. An error from Python also has the fields `python_class` and `python_traceback`.
#'
#' @keywords internal
"_PACKAGE"
