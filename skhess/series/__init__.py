"""Reading series, calendars, windows and their spec, features and splits. Uses no torch."""
