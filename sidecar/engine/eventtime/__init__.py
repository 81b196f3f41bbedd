"""Operators on the records' own times: when windows close, and how late records revise them."""
