"""One reader for each format, from bytes to a `FileTable`."""
