"""File formats. Only these modules convert coordinates and scales."""
