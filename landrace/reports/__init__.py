"""Present a run: its status, the HTML report, figures and tables."""
