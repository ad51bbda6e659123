# usage: EXPRESSION.csv THREADS OUT.csv  Prints the seconds of the standard tutorial's one call.
suppressMessages(library(WGCNA))
given <- commandArgs(trailingOnly = TRUE)
values <- t(as.matrix(read.csv(given[1], row.names = 1)))
invisible(capture.output(seconds <- system.time(
  found <- blockwiseModules(
    values, power = 6, TOMType = "unsigned", minModuleSize = 30, reassignThreshold = 0,
    mergeCutHeight = 0.25, numericLabels = TRUE, pamRespectsDendro = FALSE,
    nThreads = as.integer(given[2])
  )
)))
write.csv(data.frame(item = colnames(values), module = found$colors), given[3], row.names = FALSE)
cat(seconds[["elapsed"]])
