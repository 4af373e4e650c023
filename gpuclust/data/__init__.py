"""Validation and preparation of input."""
