"""What a call names inside a remote service, from its container down to the item."""
