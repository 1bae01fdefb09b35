"""The HTTP/1.1 client that calls travel by: llhttp's parser on the event loop's own sockets."""
