"""`ForecastModel` and its parts: transforms, members, their combination and distributions."""
