"""What lies under ``results/``. Stored predictions are the interface between training and all that follows."""
