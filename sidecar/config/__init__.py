"""The YAML file: its schema, and loading it with positions for every fault."""
