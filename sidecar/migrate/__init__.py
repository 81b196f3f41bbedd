"""Converts a td-agent config, and Norikra's saved queries, into a sidecar config.

`reader` parses. `matches` turns each `<match>` into branches, with the help of a module per kind of plugin.
`routing` merges the labels into one list of routes, and `conversion` puts the config together.
Whatever cannot be converted with the same effect raises `Unconvertible`, and stays in fluentd.
"""
