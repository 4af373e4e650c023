"""Tables: reading files, choosing columns, clustering the rows and writing them back."""
