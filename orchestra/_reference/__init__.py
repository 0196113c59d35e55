"""The outputs that a session should give."""
