"""The built-in layouts, one module a source."""
