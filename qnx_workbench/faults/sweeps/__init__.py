"""What a sweep tries, and how it reads the traces and the output of its trials."""
