"""`mindmeet train`: a LoRA adapter for a seat, or a search for better guidance for a moderator."""
