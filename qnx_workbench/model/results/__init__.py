"""What tools answer, and what is kept of a run. The rest of the model does not depend on these."""
