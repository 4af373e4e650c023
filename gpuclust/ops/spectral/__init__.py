"""The primitives of spectral clustering."""
