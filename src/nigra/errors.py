"""The errors that Nigra raises on purpose.

A message gives the cause and the remedy in a sentence. It may name files, lines and columns, but never a
participant's id or values: messages reach logs and Prefect's database.
"""


class NigraError(Exception):
    """Something that Nigra refused to do, or could not."""


class InputError(NigraError, ValueError):
    """A file, frame or setting that cannot be used as it is."""


class UnsupportedDataError(InputError):
    """Sound data that holds too little for the model that was asked for."""


class ConvergenceError(NigraError):
    """A fit that reached no usable answer."""
