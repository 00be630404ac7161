"""Which strategy each subject follows, and each group's shares."""
