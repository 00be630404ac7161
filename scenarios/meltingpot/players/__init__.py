"""The forms that our players take in Melting Pot, and its background players."""
