"""From stored predictions to rows of numbers."""
