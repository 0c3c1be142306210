"""Hessians of the squared error. Uses torch; knows nothing of dates or estimators."""
