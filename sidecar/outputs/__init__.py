"""The contract between the core and output plugins, and finding those plugins."""
