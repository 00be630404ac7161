"""The game `negotiation`: six parties settle five issues."""
