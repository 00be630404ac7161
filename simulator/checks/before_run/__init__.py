"""The checks that every run passes before it spends."""
