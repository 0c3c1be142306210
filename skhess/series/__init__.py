"""Time indexes, windows, rolling forward and intervals. Uses pandas and NumPy; no torch."""
