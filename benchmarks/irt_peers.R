# The R side of irt_speed.py and irt_science.py: Rscript irt_peers.R TASK DATA.csv REPEATS [TOLERANCE]
# Prints one "name,value" line per estimate, and the median CPU seconds of a warm fit.

arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2])

fit_items <- function(data) {
  tolerance <- if (length(arguments) > 3) as.numeric(arguments[4])
  cycles <- if (is.null(tolerance)) list() else list(NCYCLES = 1e5)
  suppressMessages(mirt::mirt(data, 1, "graded", SE = TRUE, TOL = tolerance, technical = cycles, verbose = FALSE))
}

item_estimates <- function(fit) {
  values <- mirt::mod2values(fit)
  with(values[values$est, ], setNames(value, paste(item, name)))
}

# It starts from the published estimates, which are the truth here.
fit_doses <- function(data) {
  nlme::nlme(
    ledd ~ top + top_age * age +
      ((first + first_age * age + first_severity * nontremor) * exp(own_start) - top - top_age * age) *
        exp(-exp(log_rate + rate_contrast * (nontremor - tremor)) * months),
    data,
    fixed = first + top + log_rate + first_age + top_age + first_severity + rate_contrast ~ 1,
    random = nlme::pdDiag(own_start + log_rate ~ 1),
    groups = ~person,
    start = c(438.4, 2010, log(0.0038), 8.31, -45.8, 51.84, 0.4),
    method = "ML"
  )
}

dose_estimates <- function(fit) {
  sds <- sqrt(diag(as.matrix(fit$modelStruct$reStruct[[1]]))) * fit$sigma
  fixed <- nlme::fixef(fit)
  setNames(
    c(fixed[1:2], exp(fixed[3]), sds, fit$sigma, fixed[4:7]),
    c("start", "ceiling", "rate", "sd[log_start]", "sd[log_rate]", "sd[noise]",
      "start[age]", "ceiling[age]", "start[nontremor]", "log_rate[nontremor-tremor]")
  )
}

task <- list(items = c(fit_items, item_estimates), doses = c(fit_doses, dose_estimates))[[arguments[1]]]
invisible(try(task[[1]](head(data, 2000)), silent = TRUE))  # loads and compiles
seconds <- numeric(as.integer(arguments[3]))
for (run in seq_along(seconds)) seconds[run] <- sum(system.time(fit <- task[[1]](data))[1:2])
result <- c(task[[2]](fit), seconds = median(seconds))
cat(sprintf("%s,%.12g\n", names(result), result), sep = "")
