"""Games for a group, with a shared resource or with hidden roles."""
