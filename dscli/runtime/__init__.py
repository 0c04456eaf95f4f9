"""What every run needs: errors, settings, options, threads and signals."""
