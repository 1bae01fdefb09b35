"""Reading servers out of MCP clients' configurations, for the Servers page and `remit connect`."""
