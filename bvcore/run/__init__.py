"""What one launch of the workflow needs: what is left to do, what it will cost, and who else is at work."""
