"""The reference run records that the book shows."""
