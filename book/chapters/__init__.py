"""The book's chapters, which ship with the library for papermill."""
