"""Formulas: what their text asks for, and their columns as a matrix."""
