"""What every part needs: errors, text, files, child processes, secrets and findings."""
