"""A formula and a table, as one immutable specification."""
