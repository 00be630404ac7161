"""Deal or No Deal."""
