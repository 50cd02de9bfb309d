"""The words that views share: what happened in a step, what a storage is called, and numbers."""
