"""The final model, in a form that needs no featsift."""
