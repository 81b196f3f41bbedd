"""Bundled outputs and function packs, written against `sidecar.plugin` alone."""
