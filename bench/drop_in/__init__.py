"""Other libraries' own tests, with our classes and functions under the names that we share."""
