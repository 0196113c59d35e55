"""What a report says: a `Result` made into a `Document`, with a file for each section."""
