"""Reading the rows and episodes of stored runs."""
