"""Model folders: cards, weights and the one batched predict."""
