"""What an identity provider has provisioned, and the people that follow from it."""
