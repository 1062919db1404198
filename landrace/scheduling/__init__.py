"""Decide which task is next. It needs only a journal and a clock."""
