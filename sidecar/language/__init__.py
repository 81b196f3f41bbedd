"""Query text to a checked plan: grammars, one syntax tree, name resolution and planning."""
