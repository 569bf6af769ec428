"""HTTP and ASGI infrastructure: middleware, request limits and REST framework defaults."""
