"""Layer specifications, search spaces and the operator graph."""
