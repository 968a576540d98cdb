"""The simulations and charts of the Learn page. They use no user data, so results can be cached across sessions."""
