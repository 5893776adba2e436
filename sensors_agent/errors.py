class InputError(Exception):
    """Something a person can put right. Its message is shown to them as it is."""
