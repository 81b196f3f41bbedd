"""Reading data files, and running one-off queries over them."""
