"""The HTTP ports: Norikra's two APIs, the project's own, and monitoring."""
