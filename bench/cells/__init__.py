"""Each module holds one kind of measurement, and names its cells in `CELLS`."""
