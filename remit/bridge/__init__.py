"""`remit mcp`: an MCP server on standard input and output, in front of the gateway or a program."""
