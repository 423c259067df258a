"""What `Genome` stands on: a FASTA's bytes, its checked index, and a tidy copy where it cannot be indexed."""
