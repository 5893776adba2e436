"""Who may do what: signing in, users, tokens and the audit log."""
