"""`mindmeet train`: a search for better guidance for a moderator."""
