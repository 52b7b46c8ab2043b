"""One module for each check; they run in the order of their names."""
