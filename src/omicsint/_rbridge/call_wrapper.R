# Load `packages` and call `routine` with `arguments`, restoring the random seed and the sinks. Console output and all
# conditions are captured and returned in a list.
function(routine, arguments, packages) {
  response <- list(warnings = character())

  seed <- globalenv()$.Random.seed
  console <- textConnection(NULL, "w")
  message_sink <- sink.number(type = "message")
  sink(console)
  sink(console, type = "message")
  on.exit({
    sink(if (message_sink != 2L) getConnection(message_sink), type = "message")
    sink()
    close(console)
    if (!is.null(seed)) {
      assign(".Random.seed", seed, envir = globalenv())
    } else if (!is.null(globalenv()$.Random.seed)) {
      rm(".Random.seed", envir = globalenv())
    }
  })

  run_routine <- function() {
    response$versions <<- list(R = as.character(getRversion()))
    for (package in packages) {
      response$loading_package <<- package
      # Start-up conditions are unrelated to the fit.
      suppressWarnings(suppressMessages(loadNamespace(package)))
      response$versions[[package]] <<- unname(getNamespaceVersion(package))
    }
    response$loading_package <<- NULL
    start_time <- Sys.time()
    response$value <<- do.call(routine, arguments)
    response$seconds <<- as.double(Sys.time() - start_time, units = "secs")
  }
  tryCatch(
    withCallingHandlers(
      run_routine(),
      warning = function(condition) {
        response$warnings <<- union(response$warnings, conditionMessage(condition))
        invokeRestart("muffleWarning")
      },
      message = function(condition) {
        cat(conditionMessage(condition))
        invokeRestart("muffleMessage")
      }
    ),
    error = function(condition) response$error <<- conditionMessage(condition),
    interrupt = function(condition) response$interrupted <<- TRUE
  )
  response$console_output <- utils::head(setdiff(textConnectionValue(console), ""), 10L)
  response
}
