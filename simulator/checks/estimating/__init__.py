"""What a run would take: from trials against a stand-in, from stored episodes, or from a pilot."""
