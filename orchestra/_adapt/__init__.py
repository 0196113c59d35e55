"""Making a conversion of a float model that its target takes."""
