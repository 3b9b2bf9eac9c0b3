"""From bytes to typed rows: find files, recognise each by its header, and read its cells."""
