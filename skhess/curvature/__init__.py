"""Hessians of a loss. Uses torch; knows nothing of dates or estimators."""
