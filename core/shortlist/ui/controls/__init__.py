"""Page components that change the settings or the loaded data."""
