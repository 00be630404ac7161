"""Settings, errors, random streams, hashing, templates and entry points."""
