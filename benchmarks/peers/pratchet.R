# Prints the seconds that phangorn's search takes on a FASTA alignment, and its tree's score.
suppressMessages(library(phangorn))
alignment <- read.phyDat(commandArgs(TRUE)[1], "fasta")
set.seed(1)
seconds <- system.time(tree <- pratchet(alignment, trace = 0))[["elapsed"]]
cat(seconds, parsimony(tree, alignment))
