"""The `hf-astra` command."""
