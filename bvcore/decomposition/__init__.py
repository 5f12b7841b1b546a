"""From predictions to risk, bias² and variance. Pure NumPy."""
