"""Levodopa equivalent daily dose: one engine for every source and for the command line."""
