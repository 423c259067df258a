"""A predicted track against measurements."""
