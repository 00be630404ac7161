"""What can be found out before paying for a run."""
