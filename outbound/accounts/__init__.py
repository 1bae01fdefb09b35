"""Accounts at upstreams that use OAuth. The admin app connects them and the gateway uses them."""
