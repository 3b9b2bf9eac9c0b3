"""From raw Parkinson's cohort extracts to a validated warehouse, progression models and scores."""

__version__ = "0.1.0"
