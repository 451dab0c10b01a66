"""From a table to diagnosed, compared and plotted posteriors."""
