"""`mindmeet export` and `mindmeet replay`: fine-tuning data, methods and replication bundles."""
