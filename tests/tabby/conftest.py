from server.clients import client, http

__all__ = ["client", "http"]
