"""The driver and its workers under load, under kills and over many jobs."""
