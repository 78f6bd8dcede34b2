"""What `auto` chooses: the model, and a plan of stages and a strategy."""
