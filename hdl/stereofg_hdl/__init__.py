"""Amaranth cores that know no board."""
