"""Whole searches on real photographs, and what they are compared with."""
