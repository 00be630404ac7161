"""The `mindmeet` command."""
