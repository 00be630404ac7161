"""Running the actors on Ray, on a private cluster or on one of your own."""
