"""The layer's side of the WIT. These modules load only inside a component."""
