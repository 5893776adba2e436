"""A synthetic city that shows the whole loop, with real training and real agents."""
