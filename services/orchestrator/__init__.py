"""Owns runs from start to finish."""
