"""Deciding when a model call may go: queues, limits, the budget, retries and batches."""
