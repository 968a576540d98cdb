# Usage: Rscript glmnet.R CASE_DIRECTORY grid|time|stability
# speed.py describes the directory's files and the protocol.
suppressMessages({library(glmnet); library(doParallel)})
registerDoParallel(cores = 2)
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
metadata <- read.csv("metadata.csv")
read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)
x <- if (metadata$sparse) {
  sparseMatrix(read_doubles("indices") + 1, p = read_doubles("indptr"), x = read_doubles("x"),
               dims = c(metadata$rows, metadata$columns))
} else {
  matrix(read_doubles("x"), metadata$rows)
}
y <- read_doubles("y")
family_arguments <- switch(metadata$family,
  cox = list(y = survival::Surv(y[1:metadata$rows], y[-(1:metadata$rows)]), family = "cox", cox.ties = "efron"),
  multinomial = list(y = factor(y), family = "multinomial", type.multinomial = "grouped"),
  gamma = list(y = y, family = Gamma("log")),
  tweedie = list(y = y, family = statmod::tweedie(1.5, 0)),
  list(y = y, family = metadata$family))
fit_model <- function(fit_function, ...) {
  do.call(fit_function, c(list(x = quote(x), alpha = metadata$l1_ratio, ...), family_arguments))
}

if (arguments[2] == "grid") {
  writeBin(fit_model(glmnet)$lambda, "lambdas")
  quit()
}
run_task <- if (arguments[2] == "stability") {
  suppressMessages(library(stabs))
  function(cores) stabsel(x, y, fitfun = glmnet.lasso, cutoff = 0.75, q = metadata$q, B = 50, mc.cores = cores,
                          mc.preschedule = TRUE)$max
} else {
  folds <- read_doubles("folds") + 1
  lambdas <- read_doubles("lambdas")
  function(cores) fit_model(cv.glmnet, lambda = lambdas, foldid = folds, parallel = cores > 1)$cvm
}
invisible(cv.glmnet(matrix(rnorm(300), 100), rnorm(100)))
invisible(gc())
cat("ready\n")
times <- c()
while (sum(times) < 1.5 && length(times) < 9) {
  start <- Sys.time()
  output <- run_task(2 - length(times) %% 2)  # alternate two cores and one, which avoids the cost of a fork
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), unname(output)), "result")
