"""Building, scoring and comparing trees."""
