"""Nigra's own forecast: a state-space model of all the outcomes, corrected and calibrated on people it never saw."""
