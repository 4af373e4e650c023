"""Tests of the checks themselves, and the checks that cover every kernel."""
