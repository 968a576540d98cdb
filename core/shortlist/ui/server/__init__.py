"""Server hooks, and the sessions that bind each browser tab to its workspace."""
