"""The primitives of EM: `contract`, and a version for each back end."""
