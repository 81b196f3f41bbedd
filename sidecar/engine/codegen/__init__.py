"""Generates a query's Python. Names and literals enter as constants, never as pasted text."""
