"""Remit keeps AI agents within the authority a person gave them."""
