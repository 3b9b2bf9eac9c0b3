"""Hospital systems, flattened into sheets that the ordinary reader takes."""
