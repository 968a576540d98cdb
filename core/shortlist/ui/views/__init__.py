"""Page components that display results, job progress and notices."""
