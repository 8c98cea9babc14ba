"""The host state that a traced function reads: finding it, and noticing when it changes."""
