"""Output for the user: fit statistics, the text report, the figure and the progress bar."""
