"""What every layer shares: errors, settings, output folders, devices and progress."""
