"""What the user asks for: the study file, and the models that it expands to."""
