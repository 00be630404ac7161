"""`mindmeet export` and `mindmeet replay`: data for fine-tuning, the methods paragraph and replication bundles."""
