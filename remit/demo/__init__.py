"""What `remit up --demo` adds: a file server, its rules, and an agent that follows a script."""
