"""A negotiation among six parties."""
