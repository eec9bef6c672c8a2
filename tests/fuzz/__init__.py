"""Damaged input against every parser and loader, under the sanitizers: see docs/testing.md."""
