"""The device protocol, which the Python client and the generated C share."""
