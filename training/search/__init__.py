"""The candidate models of the default recipe, and the selection among them."""
