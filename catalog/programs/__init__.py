"""What programs do with their arguments, as data."""
