"""The compiled hot loops: buffers in, buffers out, with the GIL released."""
