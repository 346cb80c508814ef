"""The API server: logging in, the clients, the watch caches, and all that kopf needs."""
