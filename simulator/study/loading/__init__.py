"""Loading and checking what a study names: classes, files, templates and languages, and their digests."""
