"""The small games of experimental economics."""
