"""The figures of the book and of the reports, in one style."""
