"""What the Django apps have in common."""
