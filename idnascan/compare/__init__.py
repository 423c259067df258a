"""Setting a predicted track against measured methylation and ChIP-seq."""
