"""Tables, figures and verdicts, for people to read."""
