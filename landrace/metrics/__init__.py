"""Scores of predictions, their intervals, and calibration."""
