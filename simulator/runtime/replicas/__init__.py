"""Placing vLLM engines on GPUs, and routing calls among them."""
