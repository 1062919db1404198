"""Run tasks on Ray, on this machine or on a cluster. The only importer of Ray."""
