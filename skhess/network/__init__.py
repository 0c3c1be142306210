"""Stacks of small networks and their training. Uses torch; knows nothing of dates."""
