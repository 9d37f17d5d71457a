# Record what RMKL and mixKernel return on simulated data. No Python takes part.
#
#   Rscript tests/support/r_reference/record.R > tests/support/r_reference/values.json

set.seed(1)
y <- rep(c(1, -1), c(17, 23))
features <- lapply(c(0.45, 0.3, 0.1), function(shift) round(matrix(rnorm(40 * 5), 40) + shift * y, 2))
compute_rbf_kernel <- function(x, sigma) unname(exp(-sigma * as.matrix(dist(x))^2))
# cases.py builds the same kernels.
kernels <- list(
  rbf = lapply(features, compute_rbf_kernel, sigma = 0.2),
  mixed = list(
    tcrossprod(features[[1]]) / 5, compute_rbf_kernel(features[[2]], 0.1), compute_rbf_kernel(features[[3]], 0.4)
  )
)
C <- 2
penalty <- list(hinge = 2.5, logistic = 0.5)
sum_kernels <- function(k, weights) Reduce(`+`, Map(`*`, k, weights))

run_semkl <- function(k) {
  fit <- RMKL::SEMKL.classification(k, y, C)
  a <- fit$alpha * y
  list(weights = fit$gamma, objective = sum(fit$alpha) - sum(a * sum_kernels(k, fit$gamma) %*% a) / 2)
}

run_spicy_mkl <- function(k, loss) {
  fit <- RMKL::SpicyMKL(simplify2array(k), y, loss, penalty[[loss]], tolOuter = 1e-6, OuterMaxiter = 30)
  margins <- y * c(RMKL::predict_Spicy(fit$alpha, fit$b, simplify2array(k)))
  norms <- vapply(seq_along(k), function(m) sqrt(sum(fit$alpha[, m] * k[[m]] %*% fit$alpha[, m])), 0)
  losses <- if (loss == "hinge") pmax(0, 1 - margins) else log1p(exp(-margins))
  list(weights = c(fit$weight), b = fit$b, objective = sum(losses) + penalty[[loss]] * sum(norms))
}

run_umkl <- function(k, method) {
  blocks <- setNames(lapply(k, mixKernel::compute.kernel, kernel.func = "kidentity"), c("a", "b", "c"))
  list(weights = do.call(mixKernel::combine.kernels, c(blocks, method = method, knn = 5, rho = 20))$weights)
}

results <- lapply(kernels, function(k) {
  list(
    simplemkl = list(weights = RMKL::SimpleMKL.classification(k, y, C)$gamma),
    semkl = run_semkl(k),
    hinge = run_spicy_mkl(k, "hinge"),
    logistic = run_spicy_mkl(k, "logistic"),
    statis = run_umkl(k, "STATIS-UMKL"),
    full = run_umkl(k, "full-UMKL"),
    sparse = run_umkl(k, "sparse-UMKL")
  )
})
packages <- c("base", "RMKL", "kernlab", "mixKernel", "quadprog")
versions <- sapply(packages, function(package) utils::packageDescription(package)$Version, simplify = FALSE)
values <- list(versions = versions, C = C, penalty = penalty, results = results, y = y, features = lapply(features, t))
cat(jsonlite::toJSON(values, auto_unbox = TRUE, digits = 12, pretty = TRUE), "\n", sep = "")
