"""The bundled function packs. Importing a pack registers its functions."""

from . import dates, fields, lookup, networks, sketches, uris, user_agents

__all__ = ["dates", "fields", "lookup", "networks", "sketches", "uris", "user_agents"]
