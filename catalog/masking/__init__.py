"""Finding secrets and personal data in what tools return, and putting a mask in their place."""
