"""From a plugin's pure hooks to a session's plan."""
