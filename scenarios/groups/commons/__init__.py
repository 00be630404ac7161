"""A shared stock that regrows."""
