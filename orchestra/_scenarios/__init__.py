"""What is done to a loaded case. Each scenario is an async function of a `Case`."""
