"""The provider of `local/` models, and how their GGUF files are found or made."""
