"""One module for each back end; `hangdoc.catalog.backend` says what a module provides."""
