"""The saved-model format, and its migrations."""
