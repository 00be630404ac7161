"""The game `deal`: two seats divide books, hats and balls."""
