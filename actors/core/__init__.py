"""`Player` and `Moderator`, their events, and how they build a prompt and ask a model."""
