# Rscript ordination.R FILE ROWS EXPRESSION: the seconds that it takes, and its value.
# The file has doubles, row by row: three constraints `z`, then the matrix `x`.
suppressMessages({library(MASS); library(vegan)})
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
both <- matrix(numbers, nrow = as.integer(arguments[2]), byrow = TRUE)
z <- both[, 1:3]
x <- both[, -(1:3)]
seconds <- system.time(value <- eval(parse(text = arguments[3])))[["elapsed"]]
cat(seconds, format(value, digits = 12))
