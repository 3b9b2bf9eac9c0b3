"""Files in, warehouse out: read, recognise, validate, harmonise, publish and select."""
