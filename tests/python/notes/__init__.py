"""Imported only inside a handler, with a data file."""
